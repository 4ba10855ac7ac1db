// The Method tab's step-through. Every number on show is computed by method-forms.js.
(() => {
  const { N, D, range, tokens, score, frames } = linlens.forms;
  const element = (tag, className, ...children) => linlens.el(tag, { className }, ...children);

  function cell(className, strength, text = "") {
    const made = element("span", className, text);
    made.style.setProperty("--strength", strength.toFixed(3));
    return made;
  }

  const active = (frame, i) => frame.from <= i && i < frame.to;
  const fixed = (x, digits) => Number(x.toFixed(digits)).toFixed(digits).replace("-", "−"); // never −0.0
  const signed = (x, most, digits) => cell(x < 0 ? "minus" : "plus", Math.abs(x) / most, fixed(x, digits));

  function matrix(frame, settings) {
    const { form, size } = settings;
    const label = (i, on) => element("i", on ? "on" : "", String(i + 1));
    const cells = [element("i", ""), ...range(0, N).map((s) => label(s, active(frame, s)))];
    for (const t of range(0, N)) {
      const most = Math.max(...range(0, t + 1).map((s) => Math.abs(score(settings, t, s))));
      cells.push(label(t, active(frame, t)));
      for (const s of range(0, N)) {
        const direct = form !== "recurrent" && s >= t - (t % size);
        const done = t < (direct ? frame.scored : frame.read);
        const kind = s > t ? "future" : !done ? "waiting" : direct ? "scored" : "carried";
        const lit = active(frame, t) && frame.stage === (direct ? "score" : "read") && s <= t;
        cells.push(cell(lit ? `${kind} lit` : kind, kind === "scored" ? Math.abs(score(settings, t, s)) / most : 0));
      }
    }
    return cells;
  }

  function outputs(frame) {
    const row = (t) => frame.out[t]?.map((x) => signed(x, 1, 2)) ?? range(0, D).map(() => cell("waiting", 0));
    return [...range(0, D).map(() => element("i", "")), ...range(0, N).flatMap(row)];
  }

  function state(frame, { rule }) {
    const most = Math.max(1, ...frame.S.flatMap((row) => row.slice(0, D).map(Math.abs)));
    const heading = [element("i", "wide", "S"), element("i", "", rule === "add" ? "z" : "")];
    const entry = (x, i) =>
      i < D ? signed(x, most, 1) : rule === "add" ? cell("total", 0, x.toFixed(1)) : cell("", 0);
    return [...heading, ...frame.S.flatMap((row) => row.map(entry))];
  }

  function tallies(frame, settings) {
    const { form, size } = settings;
    const right = frames({ ...settings, form: "parallel", size: N }).at(-1).out;
    const gaps = frame.out.flatMap((o, t) => o.map((x, i) => Math.abs(x - right[t][i])));
    const gap = Math.max(0, ...gaps);
    const found = [
      ["pairs", form === "recurrent" ? 0 : (frame.scored * (size + 1)) / 2, `of ${(N * (N + 1)) / 2} pairs scored`],
      ["rounds", frame.rounds, frame.rounds === 1 ? "serial step" : "serial steps"],
      ["gap", gaps.length ? (gap ? gap.toExponential(0) : 0) : "–", "largest gap to the parallel form"],
    ];
    return found.map(([name, value, text]) =>
      element("div", name, element("b", "", String(value)), element("span", "", text)),
    );
  }

  const choice = (name, value, text, on) =>
    `<label><input type="radio" name="stepper-${name}" value="${value}" ${on ? "checked" : ""}><span>${text}</span></label>`;

  const FRAME = `
    <h3>Step through the three forms</h3>
    <div class="controls">
      <div class="choices" role="radiogroup" aria-label="Rule">
        ${choice("rule", "add", "Add", true)}${choice("rule", "delta", "Delta rule")}
      </div>
      <div class="choices" role="radiogroup" aria-label="Form">
        ${choice("form", "parallel", "Parallel")}${choice("form", "chunked", "Chunked", true)}${choice("form", "recurrent", "Recurrent")}
      </div>
      <div class="sizes"><span>Chunk</span><div class="choices" role="radiogroup" aria-label="Chunk size">
        ${[2, 3, 4, 6].map((size) => choice("size", size, size, size === 4)).join("")}
      </div></div>
      <label class="gate"><span>Gate γ = <span class="value"></span></span>
        <input type="range" min="0.3" max="1" step="0.05" value="1"></label>
      <div class="moves">
        <button type="button" data-move="-1">Back</button>
        <button type="button" data-move="play">Play</button>
        <button type="button" data-move="1" class="primary">Next</button>
      </div>
    </div>
    <input class="scrub" type="range" min="0" step="1" aria-label="Step">
    <p class="caption" aria-live="polite"></p>
    <div class="stage">
      <div class="sequence">
        <figure><figcaption>Queries (down) against keys (across)</figcaption><div class="matrix" aria-hidden="true"></div></figure>
        <figure><figcaption>Outputs</figcaption><div class="outputs" aria-hidden="true"></div></figure>
      </div>
      <div class="side">
        <figure><figcaption class="held"></figcaption><div class="state"></div></figure>
        <div class="tallies"></div>
        <p class="key"><span class="scored"></span> scored one by one; stronger is more weight<br>
          <span class="carried"></span> read from the state, never scored</p>
      </div>
    </div>`;

  class Stepper extends HTMLElement {
    connectedCallback() {
      if (this.frames) return;
      this.innerHTML = FRAME;
      this.addEventListener("input", (event) => {
        this.pause();
        if (event.target.matches(".scrub")) this.show(Number(event.target.value));
        else this.restart(event.target.type === "range" ? this.index : 0);
      });
      this.addEventListener("click", (event) => this.move(event.target.dataset.move));
      this.addEventListener("keydown", (event) => {
        // Sliders and radio buttons keep their arrows. Page keys are what a presenter's remote sends.
        const arrows = event.target.matches("input") ? {} : { ArrowRight: "1", ArrowLeft: "-1" };
        const move = { PageDown: "1", PageUp: "-1", ...arrows }[event.key];
        if (move) event.preventDefault();
        this.move(move);
      });
      this.restart(5); // open where the picture says most: a chunk has just read the state
    }

    disconnectedCallback() {
      this.pause();
    }

    part(selector) {
      return this.querySelector(selector);
    }

    restart(index) {
      const form = this.part("[name=stepper-form]:checked").value;
      const size = { parallel: N, recurrent: 1 }[form] ?? Number(this.part("[name=stepper-size]:checked").value);
      const gamma = Number(this.part(".gate input").value);
      this.settings = { rule: this.part("[name=stepper-rule]:checked").value, form, size, gamma };
      this.frames = frames(this.settings);
      this.part(".gate .value").textContent = gamma.toFixed(2);
      this.part(".scrub").max = this.frames.length - 1;
      for (const each of this.querySelectorAll("[name=stepper-size]")) each.disabled = form !== "chunked";
      this.show(index);
    }

    move(how) {
      if (!how) return;
      const playing = this.timer;
      this.pause();
      if (how !== "play") this.show(this.index + Number(how));
      else if (!playing) this.play();
    }

    play() {
      this.show((this.index + 1) % this.frames.length);
      this.part("[data-move=play]").textContent = "Pause";
      const advance = () => (this.index + 1 < this.frames.length ? this.show(this.index + 1) : this.pause());
      this.timer = setInterval(advance, this.settings.form === "recurrent" ? 800 : 1800);
    }

    pause() {
      clearInterval(this.timer);
      this.timer = null;
      this.part("[data-move=play]").textContent = "Play";
    }

    show(index) {
      this.index = Math.max(0, Math.min(index, this.frames.length - 1));
      const frame = this.frames[this.index];
      const { form, gamma } = this.settings;
      const formula = gamma < 1 ? frame.formula : frame.formula.replace(/γᶜ?/, "");
      const faded = gamma < 1 && form !== "recurrent" && frame.stage !== "out" ? " (each term faded by its age)" : "";
      const held = frame.held ? `The state holds ${tokens(0, frame.held)}` : "The state is empty";
      this.dataset.stage = frame.stage;
      this.dataset.form = form;
      this.part(".scrub").value = this.index;
      this.part(".caption").replaceChildren(formula && element("code", "", formula + faded), frame.text);
      this.part(".held").textContent = form === "parallel" ? "No state is needed" : held;
      this.part(".matrix").replaceChildren(...matrix(frame, this.settings));
      this.part(".outputs").replaceChildren(...outputs(frame));
      this.part(".state").replaceChildren(...state(frame, this.settings));
      this.part(".tallies").replaceChildren(...tallies(frame, this.settings));
    }
  }

  customElements.define("linlens-stepper", Stepper);
})();
