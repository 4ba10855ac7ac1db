// A panel's figures. The state says which result and which mechanisms, and the server draws them.
(() => {
  const { el, derive } = linlens;
  const { panels: specs, stopped } = linlens.layout;
  const MOST_KEPT = 40;
  const BAR = 48; // px that the tabs cover
  const views = new Map(); // promises of the server's drawings, the oldest first

  const keyOf = (name, side, only) => `${name}/${side.id}/${only}`;

  function keep(key, view) {
    views.delete(key);
    views.set(key, view);
    if (views.size > MOST_KEPT) views.delete(views.keys().next().value);
    return view;
  }

  // A view that came unasked, from a run or a file. Returns its result as the state holds it.
  linlens.keepView = (view) => {
    const side = { ...view.summary, id: linlens.token(), packed: view.result };
    keep(keyOf(view.panel, side, specs[view.panel].picker ? view.only : null), Promise.resolve(view));
    return side;
  };

  function viewOf(state, name, side) {
    const only = specs[name].picker ? derive.only(state, name, side) : null;
    const [key, query] = [keyOf(name, side, only), only ? `?${new URLSearchParams({ only })}` : ""];
    if (views.has(key)) return keep(key, views.get(key));
    const asked = side.recording
      ? linlens.answer(`linlens/recorded/${name}/${side.recording}${query}`)
      : linlens.answer(`linlens/draw/${name}${query}`, { method: "POST", body: side.packed });
    const view = asked.then((response) => response.json());
    view.catch(() => views.delete(key));
    return keep(key, view);
  }

  linlens.fetchAhead = (state, name) => derive.sides(state.panels[name]).map((side) => viewOf(state, name, side));

  linlens.Board = class {
    constructor(name, element) {
      this.name = name;
      this.spec = specs[name];
      this.cards = new Map();
      this.root = element.appendChild(el("div", "ll-board"));
      this.root.classList.toggle("ll-clickable", this.spec.clicks);
      this.fold = element.appendChild(
        Object.assign(el("button", "ll-quiet ll-fold"), { type: "button", hidden: true }),
      );
      const tell = (type, more) => linlens.dispatch({ type, panel: name, ...more });
      this.fold.onclick = () => tell("unfold", { open: this.fold.ariaExpanded !== "true" });
      this.root.addEventListener("ll-point", ({ target, detail }) => {
        const figure = target.closest(".ll-card").content.name;
        if (this.spec.clicks) tell("click", { change: { click: { ...detail, figure } } });
      });
      this.root.addEventListener("click", ({ target }) => {
        const source = target.closest("[data-set]");
        if (source) tell("click", { change: { set: JSON.parse(source.dataset.set) } });
      });
    }

    async draw(state) {
      const panel = state.panels[this.name];
      const running = Boolean(panel.pending?.drew);
      const onlys = derive.sides(panel).map((side) => keyOf(this.name, side, derive.only(state, this.name, side)));
      const wanted = String([onlys, panel.figure, panel.unfolded, running]);
      if (panel.pending && !panel.pending.drew) this.awaited = panel.pending;
      if (wanted === this.wanted) return;
      const turn = (this.turn = {});
      this.wanted = wanted;
      this.root.ariaBusy = true;
      try {
        const drawn = await Promise.all(linlens.fetchAhead(state, this.name));
        if (turn === this.turn) await this.show(panel, drawn, running);
      } catch (error) {
        if (turn === this.turn) linlens.dispatch({ type: "failed", panel: this.name, message: error.message });
      }
      if (turn === this.turn) this.root.ariaBusy = false;
    }

    // The figures in sight: the one whose turn it is, or the leading ones, or all.
    choose(panel, names) {
      const { turns, lead } = this.spec;
      if (Object.keys(turns).length) return [names.includes(panel.figure) ? panel.figure : names[0]];
      const open = panel.unfolded || names.indexOf(panel.figure) >= lead;
      this.fold.hidden = names.length <= lead;
      this.fold.ariaExpanded = open;
      this.fold.textContent = open ? "Fewer figures" : `More figures (${names.length - lead})`;
      return open ? names : names.slice(0, lead);
    }

    async show(panel, drawn, running) {
      const sides = derive.sides(panel);
      const all = drawn.flatMap((view, i) => view.cards.map((content) => ({ view, side: sides[i], content })));
      const names = this.choose(panel, [...new Set(all.map(({ content }) => content.name))]);
      const wanted = names.flatMap((name) => all.filter(({ content }) => content.name === name));
      const slot = ({ side, content }) => `${side === panel.reference}/${content.name}`;
      for (const [key, card] of this.cards) {
        if (wanted.some((each) => slot(each) === key)) continue;
        linlens.removeCard(card);
        this.cards.delete(key);
      }
      this.root.classList.toggle("ll-paired", sides.length > 1);
      // Every part of a run is marked as stopped, which it is not yet.
      const worded = (content) =>
        running ? { ...content, provenance: content.provenance.replace(stopped, "still running") } : content;
      const cards = wanted.map((each, index) => this.place(slot(each), each, index));
      await Promise.all(cards.map((card, index) => linlens.fillCard(card, worded(wanted[index].content))));
      const goal =
        !panel.pending && panel.figure !== this.reached && cards.find((card) => card.content.name === panel.figure);
      if (goal && !this.spec.workbench) goal.scrollIntoView({ block: "nearest" });
      if (goal) this.reached = panel.figure;
      if (this.awaited && panel.shown?.run === this.awaited.id) this.reveal(cards, this.awaited);
    }

    // The answer to a button or a click must be seen. On a phone, the figures lie above the controls.
    reveal(cards, { pause, linked, clicked }) {
      this.awaited = null;
      const answer = clicked ? cards.find((card) => card.content.name === this.spec.explains) : cards[0];
      if (!answer || pause || linked) return;
      const { top, bottom } = answer.querySelector(".ll-takeaway").getBoundingClientRect();
      if (top < BAR || bottom > innerHeight || (clicked && answer.getBoundingClientRect().bottom > innerHeight))
        answer.scrollIntoView({ block: "nearest" });
    }

    place(key, { view, side }, index) {
      if (!this.cards.has(key)) {
        this.cards.set(key, linlens.createCard({ foldNote: Boolean(this.spec.workbench) }));
        linlens.addShare(this.name, this.cards.get(key));
      }
      const card = Object.assign(this.cards.get(key), { view, side });
      card.dataset.origin = side.opened ? "opened" : side.recording ? "recorded" : "live";
      card.querySelector(".ll-badge").textContent = card.dataset.origin;
      if (this.root.children[index] !== card) this.root.insertBefore(card, this.root.children[index] ?? null);
      return card;
    }
  };
})();
