// One panel: its widgets' values, the result it shows, and the run in flight. ui/wiring.py is the other half.
(() => {
  const { el } = linlens;
  const same = (a, b) => JSON.stringify(a ?? "") === JSON.stringify(b ?? "");
  const ticket = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

  linlens.Panel = class {
    constructor(name) {
      this.name = name;
      this.spec = linlens.specs[name];
      this.values = { ...this.spec.values }; // what the widgets hold
      this.settled = { ...this.values }; // what they held when the shown result was asked for
      this.picked = [];
      this.recording = Object.keys(this.spec.recorded)[0];
      this.view = null; // the result in sight
      this.reference = null; // the recording beside it
      this.cards = new Map();
      this.painted = Promise.resolve();
      this.rules = document.head.appendChild(el("style"));
      this.applyRules();
    }

    mountStatus({ element, props, watch }) {
      this.status = new linlens.Status(this, element);
      watch("value", () => props.value && this.onStatus(JSON.parse(props.value)));
      this.begin();
    }

    mountBoard({ element, trigger, props, watch }) {
      this.trigger = trigger;
      this.board = element.appendChild(el("div", "ll-board"));
      this.board.classList.toggle("ll-clickable", this.spec.clicks);
      watch("value", () => props.value && this.onView(JSON.parse(props.value)));
      this.board.addEventListener("ll-point", ({ target, detail }) => {
        const card = target.closest(".ll-card");
        if (this.spec.clicks) this.change(card.view, { click: { ...detail, figure: card.content.name } });
      });
      this.board.addEventListener("click", ({ target }) => {
        const source = target.closest("[data-set]");
        if (source) this.change(source.closest(".ll-card").view, { set: JSON.parse(source.dataset.set) });
      });
      new IntersectionObserver(([entry]) => {
        this.inSight = entry.isIntersecting;
        this.followPicker();
      }).observe(this.board);
      this.begin();
    }

    // Once both parts are there: show the first recording, then whatever a link or a file asks for.
    async begin() {
      if (!this.status || !this.board) return;
      if (this.recording) await this.load(this.recording, { opening: true });
      else this.status.show("ready", `Press ${this.spec.run} to draw this.`);
      this.begun = true;
      this.whenBegun?.();
      this.followPicker();
    }

    ready() {
      return this.begun ? Promise.resolve() : new Promise((resolve) => (this.whenBegun = resolve));
    }

    get idle() {
      return this.begun && !this.request && !this.timer && this.status.root.dataset.state !== "loading";
    }

    isRecording(view) {
      return view.recording in this.spec.recorded && !view.opened;
    }

    // Widgets

    read(values) {
      this.spec.controls.forEach((name, index) => (this.values[name] = values[index]));
      this.applyRules();
    }

    visible(name) {
      const known = { ...this.view?.config, ...this.spec.fixed, ...this.values };
      return Object.entries(this.spec.when[name] ?? {}).every(([other, allowed]) =>
        allowed.some((value) => same(value, known[other])),
      );
    }

    applyRules() {
      const hidden = this.spec.controls.filter((name) => !this.visible(name));
      this.rules.textContent = hidden.map((name) => `#${this.name}--${name} {display: none !important}`).join("\n");
    }

    edited() {
      const identity = (value) => value?.path ?? value;
      return this.spec.controls.filter((name) => !same(identity(this.values[name]), identity(this.settled[name])));
    }

    edit(values) {
      const before = this.values;
      this.values = { ...before };
      this.read(values);
      const moved = this.spec.controls.filter((name) => !same(before[name], this.values[name]));
      if (!moved.length) return;
      if (moved.some((name) => this.spec.live.includes(name))) {
        clearTimeout(this.timer);
        const pause = moved.some((name) => this.spec.typed.includes(name)) ? 600 : 80;
        this.timer = setTimeout(() => this.fromWidgets(), pause);
      } else if (!this.request) this.status.stale();
    }

    submit(values) {
      this.read(values);
      this.fromWidgets();
    }

    widgetValues() {
      const values = this.spec.controls.filter((n) => !this.spec.uploads.includes(n)).map((n) => this.values[n]);
      return values.length === 1 ? values[0] : values;
    }

    setWidgets(values) {
      if (Object.entries(values).every(([name, value]) => same(value, this.values[name]))) return;
      Object.assign(this.values, values);
      Object.assign(this.settled, values);
      this.applyRules();
      this.trigger("fill");
    }

    followPicker() {
      if (!this.begun || !this.inSight || !this.spec.picks || !this.spec.run) return;
      if (same(this.picked, linlens.picked)) return;
      if (this.spec.live.length) this.fromWidgets();
      else if (!this.request) this.status.stale();
    }

    // Requests

    widgetRequest() {
      const options = { ...this.values };
      for (const name of this.spec.uploads) delete options[name];
      // What a click chose has no widget. It lasts while only live controls move.
      const kept = this.view && !this.spec.beside && this.edited().every((name) => this.spec.live.includes(name));
      const carried = kept ? this.portable(this.view) : {};
      if (this.spec.picks) delete carried.mechanisms;
      this.picked = [...linlens.picked];
      this.asked = { ...this.values };
      return { widgets: true, recording: this.recording, picked: this.picked, options: { ...carried, ...options } };
    }

    portable(view) {
      const ours = ([name]) => name !== "device" && (this.spec.uploads.includes(name) || !this.spec.local.includes(name));
      return Object.fromEntries(Object.entries(view.config).filter(ours));
    }

    fromWidgets() {
      this.timer = clearTimeout(this.timer);
      this.run(this.widgetRequest());
    }

    preset(label) {
      this.run({ ...this.widgetRequest(), set: this.spec.presets[label] });
    }

    change(view, how) {
      const device = this.values.device ? { device: this.values.device } : {};
      if (this.spec.run) this.run({ options: { ...this.portable(view), ...device }, ...how });
    }

    // One run at a time: a newer request stops the one in flight and goes when that has ended.
    run(request) {
      if (this.request) return this.stop(request);
      this.request = { ...request, ticket: ticket() };
      this.drew = false;
      this.status.show("running", "Running");
      this.trigger("run", this.request);
      linlens.watchRun(this, this.request);
    }

    stop(next = null) {
      this.next = next;
      if (this.request) linlens.stopRun(this, this.request);
    }

    lost() {
      const message = "the server cannot be reached, or has lost this run or its upload";
      if (this.request) this.onStatus({ ticket: this.request.ticket, state: "error", message });
    }

    async onStatus({ ticket, state, message, fraction }) {
      const { request } = this;
      if (ticket !== request?.ticket) return;
      if (state === "running") return request.dropped || this.status.show(state, message, fraction);
      await new Promise((resolve) => setTimeout(resolve)); // a view of the same batch comes first
      await this.painted;
      if (this.request !== request) return;
      const { next } = this;
      this.request = this.next = null;
      if (next) return this.run(next);
      if (request.dropped) return;
      if (state === "done") this.remember();
      this.status.finish(state, message, this.drew);
    }

    onView(view) {
      const { request } = this;
      if (view.ticket !== request?.ticket || request.dropped) return;
      if (request.widgets) Object.assign(this.settled, this.asked);
      if (!this.drew && !this.next && (!request.widgets || request.set)) this.setWidgets(this.followers(view));
      this.drew = true;
      this.show(view);
    }

    // The widgets that take a new view's values. A click spares what was typed but has not run yet.
    followers({ controls }) {
      const { click, set, widgets } = this.request;
      const typed = (click || set) && !widgets ? this.edited() : [];
      const spared = ([name, value]) => typed.includes(name) && same(value, this.view?.controls[name]);
      return Object.fromEntries(Object.entries(controls).filter((entry) => !spared(entry)));
    }

    // Results

    async load(name, { opening = false } = {}) {
      this.drop();
      this.status.show("loading", "Loading");
      try {
        const view = await (await linlens.answer(`linlens/recorded/${this.name}/${name}`)).json();
        this.recording = name;
        this.picked = [];
        if (this.spec.beside) this.reference = view;
        else if (!opening) this.setWidgets(view.controls);
        await this.show(this.spec.beside ? this.view : view);
        if (!opening) this.remember(view);
        this.status.finish("done");
      } catch (error) {
        this.status.finish("error", error.message);
      }
    }

    // End the run in flight, and ignore whatever it still sends.
    drop() {
      if (this.request) this.request.dropped = true;
      this.stop();
    }

    async open(view) {
      this.drop();
      this.picked = [...linlens.picked];
      this.setWidgets(view.controls);
      await this.show({ ...view, opened: true });
      this.status.finish("done");
    }

    remember(view = this.view) {
      linlens.showAddress(view && linlens.link(this, view));
    }

    show(view) {
      this.view = view;
      this.applyRules();
      const reading = document.querySelector(`#panel-${this.name} .ll-reading`);
      if (reading) reading.textContent = view.reading;
      const sides = [view, this.reference].filter(Boolean);
      const names = [...new Set(sides.flatMap((side) => side.cards.map((card) => card.name)))];
      const wanted = names.flatMap((name) =>
        sides.flatMap((side) => side.cards.filter((card) => card.name === name).map((content) => ({ side, content }))),
      );
      const keyOf = ({ side, content }) => `${side === this.reference}/${content.name}`;
      for (const [key, card] of this.cards) {
        if (wanted.some((each) => keyOf(each) === key)) continue;
        linlens.removeCard(card);
        this.cards.delete(key);
      }
      this.board.classList.toggle("ll-paired", sides.length > 1);
      const cards = wanted.map((each, index) => this.place(keyOf(each), each, index));
      this.painted = Promise.all(cards.map((card, i) => linlens.fillCard(card, wanted[i].content))).catch(console.error);
      return this.painted;
    }

    place(key, { side, content }, index) {
      if (!this.cards.has(key)) {
        this.cards.set(key, linlens.createCard());
        linlens.addShare(this, this.cards.get(key));
      }
      const card = this.cards.get(key);
      card.view = side;
      card.classList.toggle("ll-wide", content.wide);
      card.dataset.origin = side.opened ? "opened" : side.recording ? "recorded" : "live";
      card.querySelector(".ll-badge").textContent = card.dataset.origin;
      if (this.board.children[index] !== card) this.board.insertBefore(card, this.board.children[index] ?? null);
      return card;
    }
  };
})();
