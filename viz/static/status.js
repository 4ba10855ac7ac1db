// The strip above a panel's figures: its examples, and what its run is doing.
(() => {
  const { el } = linlens;

  // Refusals start with an option's name or a plain word, in lower case.
  linlens.sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");

  linlens.Status = class {
    constructor(panel, element) {
      this.panel = panel;
      this.root = element.appendChild(el("div", "ll-status"));
      this.root.dataset.updates = 0;
      this.examples = this.root.appendChild(el("div", "ll-examples"));
      const recordings = Object.entries(panel.spec.recorded);
      for (const [name, label] of recordings.length > 1 ? recordings : []) {
        this.chip(label, () => panel.load(name)).dataset.recording = name;
      }
      for (const label of Object.keys(panel.spec.presets)) this.chip(label, () => panel.preset(label));
      this.message = el("span", "ll-message");
      this.message.setAttribute("role", "status");
      this.bar = Object.assign(el("progress"), { ariaLabel: "Progress" });
      const cancel = Object.assign(el("button", "ll-quiet ll-cancel", "Cancel"), { onclick: () => panel.stop() });
      this.root.appendChild(el("div", "ll-activity")).append(this.bar, this.message, cancel);
    }

    chip(label, onclick) {
      return this.examples.appendChild(Object.assign(el("button", "ll-chip", label), { type: "button", onclick }));
    }

    show(state, message = "", fraction = null) {
      this.root.dataset.state = state;
      this.message.textContent = message;
      if (fraction === null) this.bar.removeAttribute("value");
      else this.bar.value = fraction;
      if (window !== top && !this.following) this.follow();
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
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
      strip.style.translate = "";
      this.following = false;
    }

    stale() {
      this.show("stale", `Settings changed. Press ${this.panel.spec.run} to apply them.`);
    }

    finish(state, message = "", drew = false) {
      const { view, reference } = this.panel;
      const kept = view || reference ? " The last result is still shown." : "";
      const words = {
        error: linlens.sentence(message) + kept,
        stopped: drew ? "Cancelled. The figures show the part that ran." : `Cancelled.${kept}`,
      };
      this.show(state, words[state]);
      // A link may name one figure of the panel.
      const goal = [...this.panel.cards.values()].find((card) => card.content?.name === this.panel.goal);
      this.panel.goal = undefined;
      (state === "error" ? this.root : goal)?.scrollIntoView({ block: "nearest" });
      for (const chip of this.examples.querySelectorAll("[data-recording]")) {
        chip.ariaPressed = chip.dataset.recording === (reference ?? view)?.recording;
      }
      this.root.dataset.updates++;
    }
  };
})();
