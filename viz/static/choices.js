// Rows of buttons that each send an event: a tab's questions, a question's probes, and its examples.
(() => {
  const { el, button } = linlens;
  const { panels: specs, sections } = linlens.layout;

  // A live region speaks whenever it is written to.
  linlens.say = (node, text) => node && node.textContent !== text && (node.textContent = text);

  // Each choice is a label, an event, and whether it is the chosen one. Buttons that stay keep the focus.
  linlens.choices = (row, className, choices) => {
    const send = (index) => () => linlens.dispatch(row.choices[index][1]);
    row.choices = choices;
    while (row.children.length > choices.length) row.lastChild.remove();
    for (const [index, [label, { panel }, chosen = null]] of choices.entries()) {
      const each = row.children[index] ?? row.appendChild(button(className, "", send(index)));
      linlens.say(each, label);
      each.dataset.panel = panel;
      each[row.matches("nav") ? "ariaCurrent" : "ariaPressed"] = chosen;
    }
  };

  linlens.questions = (tab, element) => {
    const names = Object.keys(sections).filter((name) => sections[name].tab === tab);
    const row = element.appendChild(el("nav.ll-questions", { ariaLabel: "Questions", hidden: names.length < 2 }));
    const choices = (open) => names.map((panel) => [sections[panel].label, { type: "go", panel }, panel === open]);
    return (state) => linlens.choices(row, "", choices(state.at[tab]));
  };

  linlens.probes = (panel, element) => {
    const { probes } = specs[panel];
    const [row, intro] = [el("div.ll-probes", { role: "group", ariaLabel: "Probes" }), el("p")];
    element.append(el("div.ll-heading", {}, row, intro));
    return (state) => {
      const open = state.panels[panel].draft.probe;
      const choice = (probe) => [probes[probe].label, { type: "probe", panel, probe }, probe === open];
      linlens.choices(row, "", Object.keys(probes).map(choice));
      linlens.say(intro, probes[open].intro);
    };
  };
})();
