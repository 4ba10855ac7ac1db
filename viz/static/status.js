// The strip beside a panel's figures: its examples, and what its run is doing.
(() => {
  const { el, derive } = linlens;

  linlens.Status = class {
    constructor(name, element) {
      const { recorded, presets, turns, workbench, boxes } = linlens.layout.panels[name];
      const tell = (type, more) => () => linlens.dispatch({ type, panel: name, ...more });
      this.name = name;
      this.root = element.appendChild(el("div", "ll-status"));
      this.examples = this.root.appendChild(el("div", "ll-examples"));
      const recordings = Object.entries(recorded);
      for (const [source, { label }] of recordings.length > 1 ? recordings : []) {
        this.chip(label, tell("recording", { name: source })).dataset.recording = source;
      }
      for (const label of Object.keys(presets)) this.chip(label, tell("preset", { label }));
      for (const [figure, label] of Object.entries(turns))
        this.chip(label, tell("turn", { figure })).dataset.turn = figure;
      if (boxes.length) this.own = this.chip("Put back what I typed", tell("retype"));
      this.message = Object.assign(el("span", "ll-message"), { role: "status" });
      this.bar = Object.assign(el("progress"), { ariaLabel: "Progress" });
      const cancel = Object.assign(el("button", "ll-quiet ll-cancel", "Cancel"), { onclick: tell("cancel") });
      this.root.appendChild(el("div", "ll-activity")).append(this.bar, this.message, cancel);
      if (workbench) this.link(workbench);
    }

    chip(label, onclick) {
      return this.examples.appendChild(Object.assign(el("button", "ll-chip", label), { type: "button", onclick }));
    }

    link(target) {
      const { tab } = linlens.layout.sections[target];
      this.onwards = this.root.appendChild(el("a", "ll-onwards", `More in ${tab[0].toUpperCase()}${tab.slice(1)} →`));
      this.onwards.onclick = (event) => {
        if (event.metaKey || event.ctrlKey || event.shiftKey) return;
        event.preventDefault();
        linlens.dispatch({ type: "link", link: linlens.links.readLink(this.onwards), onwards: true });
      };
    }

    draw(state) {
      const { kind, message, fraction } = derive.status(state, this.name);
      const { shown, reference, figure } = state.panels[this.name];
      if (kind === "error" && this.root.dataset.state !== kind)
        queueMicrotask(() => this.root.scrollIntoView({ block: "nearest" }));
      this.root.dataset.state = kind;
      if (this.message.textContent !== message) this.message.textContent = message;
      if (fraction === null) this.bar.removeAttribute("value");
      else this.bar.value = fraction;
      for (const chip of this.examples.querySelectorAll("[data-recording]")) {
        chip.ariaPressed = chip.dataset.recording === (reference ?? shown).recording;
      }
      if (this.own) this.own.hidden = !derive.displaced(state, this.name).length;
      const turns = [...this.examples.querySelectorAll("[data-turn]")];
      for (const chip of turns)
        chip.ariaPressed = chip === (turns.find((each) => each.dataset.turn === figure) ?? turns[0]);
      if (this.onwards) this.onwards.href = linlens.links.onwards(state, this.name);
      else if (window !== top && !this.following) this.follow();
    }

    // A Space shows the page in a frame that grows and never scrolls, so nothing sticks there. Only an
    // intersection tells which part of the page is in sight, and only when it is first observed.
    async follow() {
      const strip = this.root.closest(".ll-main > .ll-status-mount");
      const column = strip.parentElement;
      let shift = 0;
      this.following = true;
      while (["running", "error", "stale"].includes(this.root.dataset.state)) {
        const seen = await new Promise((resolve) => {
          new IntersectionObserver(([entry], observer) => resolve(entry, observer.disconnect())).observe(column);
        });
        // Measured from where it is now, since in a frame that does scroll it has stuck by itself.
        const above = seen.intersectionRect.top - (strip.getBoundingClientRect().top - shift);
        shift = seen.isIntersecting ? Math.max(0, Math.min(above, column.offsetHeight - strip.offsetHeight)) : 0;
        strip.style.translate = `0 ${shift}px`;
        await linlens.sleep(100);
      }
      strip.style.translate = "";
      this.following = false;
    }
  };
})();
