// The picker: five mechanisms in a row, and all of them by family behind one button.
(() => {
  const { el, button, derive } = linlens;
  const { mechanisms } = linlens.layout;

  linlens.picker = (panel, element) => {
    function chip(mechanism) {
      const { label, gloss, colour } = mechanisms[mechanism];
      const made = button("ll-chip", label, () => linlens.dispatch({ type: "pick", panel, mechanism }));
      made.dataset.mechanism = mechanism;
      made.prepend(el("i"));
      return Object.assign(made, { title: gloss, style: `--colour: ${colour}` });
    }

    const row = el("span.ll-picker-row");
    const menu = el("div.ll-menu");
    const more = el("details.ll-popup", {}, el("summary.ll-quiet", {}, "All mechanisms"), menu);
    const said = el("span.ll-picker-notice", { role: "status" });
    const root = element.appendChild(el("div.ll-picker", { role: "group", ariaLabel: "Mechanisms" }, row, more, said));
    let built;

    return (state) => {
      const { all, chosen, inRow, waiting, locked, notice } = derive.picker(state, panel);
      if (String(all) !== built) {
        const entries = (names) => names.flatMap((name) => [chip(name), el("span", {}, mechanisms[name].gloss)]);
        const families = Object.entries(Object.groupBy(all, (name) => mechanisms[name].family));
        menu.replaceChildren(...families.flatMap(([family, names]) => [el("b", {}, family), ...entries(names)]));
        row.replaceChildren(...all.map(chip));
        built = String(all);
      }
      for (const each of root.querySelectorAll(".ll-chip")) {
        const name = each.dataset.mechanism;
        each.ariaPressed = chosen.includes(name);
        each.ariaDisabled = locked.includes(name);
        each.classList.toggle("ll-waiting", waiting.includes(name));
        each.hidden = each.parentElement === row && !inRow.includes(name);
      }
      more.hidden = all.length === inRow.length && !more.open;
      said.textContent = notice;
      root.hidden = !all.length && !notice;
    };
  };
})();
