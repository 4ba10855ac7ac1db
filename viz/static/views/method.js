// The Method tab's step-through. It runs each form on twelve tokens, so every number on show is computed.
(() => {
  if (customElements.get("linlens-stepper")) return;

  const N = 12;
  const D = 3;
  const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
  const dot = (a, b) => a.reduce((sum, x, i) => sum + x * b[i], 0);
  const add = (a, b, scale = 1) => a.map((x, i) => x + scale * b[i]);
  const zeros = () => Array(D + 1).fill(0);
  const phi = (x) => (x > 0 ? x + 1 : Math.exp(x));

  let seed = 20250;
  const random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
  const draw = (map) => range(0, N).map(() => range(0, D).map(() => map(4 * random() - 2)));
  const Q = draw(phi);
  const K = draw(phi);
  // The normaliser z is the state's last column: the values get one more entry, a 1.
  const V = draw((x) => x / 2).map((v) => [...v, 1]);

  const score = (t, s, gamma) => gamma ** (t - s) * dot(Q[t], K[s]);
  const mix = (t, keys, gamma) => keys.reduce((sum, s) => add(sum, V[s], score(t, s, gamma)), zeros());
  const read = (t, S, fade) => S.reduce((sum, row, f) => add(sum, row, fade * Q[t][f]), zeros());
  const write = (S, s, gamma) => S.map((row, f) => add(row.map((x) => gamma * x), V[s], K[s][f]));
  const normalised = (sum) => sum.slice(0, D).map((x) => x / sum[D]);
  const tokens = (from, to) => (to - from === 1 ? `token ${to}` : `tokens ${from + 1}–${to}`);

  /** Every frame of one form: what has been scored, read, written and put out so far, and a caption. */
  function frames(form, size, gamma) {
    const all = [];
    let now = { S: range(0, D).map(zeros), held: 0, scored: 0, read: 0, out: [], rounds: 0, from: 0, to: 0 };
    const step = (stage, formula, text, change) => all.push((now = { ...now, stage, formula, text, ...change }));
    const fading = gamma < 1 ? ", after fading what it held" : "";
    step("start", "", INTROS[form](size), {});
    for (let from = 0; from < N; from += size) {
      const to = from + size;
      const rows = range(from, to);
      const here = tokens(from, to);
      const start = { from, to, rounds: now.rounds + 1 };
      const written = { S: rows.reduce((S, s) => write(S, s, gamma), now.S), held: to };
      if (form === "recurrent") {
        const out = [...now.out, normalised(read(from, written.S, 1))];
        step("write", "S ← γS + φ(k) vᵀ", `Add ${here} to the state${fading}. Its key and value can now be dropped.`, { ...start, ...written });
        step("read", "o = φ(q)ᵀS / φ(q)ᵀz", `Query ${to} reads ${tokens(0, to)} from the state in one product. No pair is scored.`, { read: to, out });
        continue;
      }
      let sums = rows.map((t) => mix(t, range(from, t + 1), gamma));
      const pairs = (size * (size + 1)) / 2;
      step("score", "(QKᵀ ⊙ M) V", `Score the ${pairs} pairs among ${here} in one matrix product, and mix their values.`, { ...start, scored: to });
      if (from > 0) {
        sums = rows.map((t, i) => add(sums[i], read(t, now.S, gamma ** (i + 1))));
        step("read", "+ Q S", `The state stands in for ${tokens(0, from)}: these ${size * from} pairs are never scored.`, { read: to });
      }
      step("out", "o = sum / total weight", `Divide by the total weight, which gives the outputs of ${here}.`, { out: [...now.out, ...sums.map(normalised)] });
      if (form === "chunked") {
        step("write", "S ← γᶜS + KᵀV", `Add ${here} to the state${fading}. The state does not grow.`, written);
      }
    }
    return all;
  }

  const INTROS = {
    parallel: () => "Parallel: score every pair at once, as softmax does. One step, but the matrix grows as N².",
    chunked: (size) => `Chunked: score pairs only inside each chunk of ${size}, and carry the past in the state.`,
    recurrent: () => "Recurrent: write a token, then read. Nothing grows, but each token waits for the last.",
  };

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  }

  function cell(className, strength, text = "") {
    const made = element("span", className, text);
    made.style.setProperty("--strength", strength.toFixed(3));
    return made;
  }

  const active = (frame, i) => frame.from <= i && i < frame.to;
  const fixed = (x, digits) => Number(x.toFixed(digits)).toFixed(digits).replace("-", "−"); // never −0.0
  const signed = (x, most, digits) => cell(x < 0 ? "minus" : "plus", Math.abs(x) / most, fixed(x, digits));

  function matrix(frame, form, size, gamma) {
    const label = (i, on) => element("i", on ? "on" : "", String(i + 1));
    const cells = [element("i", ""), ...range(0, N).map((s) => label(s, active(frame, s)))];
    for (const t of range(0, N)) {
      const most = Math.max(...range(0, t + 1).map((s) => score(t, s, gamma)));
      cells.push(label(t, active(frame, t)));
      for (const s of range(0, N)) {
        const direct = form !== "recurrent" && s >= t - (t % size);
        const done = t < (direct ? frame.scored : frame.read);
        const kind = s > t ? "future" : !done ? "waiting" : direct ? "scored" : "carried";
        const lit = active(frame, t) && frame.stage === (direct ? "score" : "read") && s <= t;
        cells.push(cell(lit ? `${kind} lit` : kind, kind === "scored" ? score(t, s, gamma) / most : 0));
      }
    }
    return cells;
  }

  function outputs(frame) {
    const row = (t) => frame.out[t]?.map((x) => signed(x, 1, 2)) ?? range(0, D).map(() => cell("waiting", 0));
    return [...range(0, D).map(() => element("i", "")), ...range(0, N).flatMap(row)];
  }

  function state(frame) {
    const most = Math.max(1, ...frame.S.flatMap((row) => row.slice(0, D).map(Math.abs)));
    const heading = [element("i", "wide", "S"), element("i", "", "z")];
    const entry = (x, i) => (i < D ? signed(x, most, 1) : cell("total", 0, x.toFixed(1)));
    return [...heading, ...frame.S.flatMap((row) => row.map(entry))];
  }

  function tallies(frame, form, size, gamma) {
    const right = (t) => normalised(mix(t, range(0, t + 1), gamma));
    const gaps = frame.out.flatMap((o, t) => add(o, right(t), -1).map(Math.abs));
    const gap = Math.max(0, ...gaps);
    const found = [
      ["pairs", form === "recurrent" ? 0 : (frame.scored * (size + 1)) / 2, `of ${(N * (N + 1)) / 2} pairs scored`],
      ["rounds", frame.rounds, frame.rounds === 1 ? "serial step" : "serial steps"],
      ["gap", gaps.length ? (gap ? gap.toExponential(0) : 0) : "–", "largest gap to the parallel form"],
    ];
    return found.map(([name, value, text]) => element("div", name, element("b", "", String(value)), element("span", "", text)));
  }

  const choice = (name, value, text, on) =>
    `<label><input type="radio" name="stepper-${name}" value="${value}" ${on ? "checked" : ""}><span>${text}</span></label>`;

  const FRAME = `
    <h3>Step through the three forms</h3>
    <div class="controls">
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
      this.settings = [form, size, gamma];
      this.frames = frames(...this.settings);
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
      this.timer = setInterval(advance, this.settings[0] === "recurrent" ? 800 : 1800);
    }

    pause() {
      clearInterval(this.timer);
      this.timer = null;
      this.part("[data-move=play]").textContent = "Play";
    }

    show(index) {
      this.index = Math.max(0, Math.min(index, this.frames.length - 1));
      const frame = this.frames[this.index];
      const [form, , gamma] = this.settings;
      const formula = gamma < 1 ? frame.formula : frame.formula.replace(/γᶜ?/, "");
      const faded = gamma < 1 && form !== "recurrent" && frame.stage !== "out" ? " (each term faded by its age)" : "";
      const held = frame.held ? `The state holds ${tokens(0, frame.held)}` : "The state is empty";
      this.dataset.stage = frame.stage;
      this.dataset.form = form;
      this.part(".scrub").value = this.index;
      this.part(".caption").replaceChildren(formula && element("code", "", formula + faded), frame.text);
      this.part(".held").textContent = form === "parallel" ? "No state is needed" : held;
      this.part(".matrix").replaceChildren(...matrix(frame, ...this.settings));
      this.part(".outputs").replaceChildren(...outputs(frame));
      this.part(".state").replaceChildren(...state(frame));
      this.part(".tallies").replaceChildren(...tallies(frame, ...this.settings));
    }
  }

  customElements.define("linlens-stepper", Stepper);
})();
