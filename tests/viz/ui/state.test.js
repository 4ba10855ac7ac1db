// The view state's transitions, without a browser. test_state.py runs this with the real page's layout.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { test } = require("node:test");

globalThis.linlens = { layout: JSON.parse(readFileSync(process.env.LINLENS_LAYOUT)) };
for (const script of JSON.parse(process.env.LINLENS_SCRIPTS)) require(script);
const { derive, links, layout } = linlens;
const FILE = { path: "/uploads/a", orig_name: "mine.npz" };

function frozen(value) {
  if (value && typeof value === "object" && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

// A visitor at one panel. Every state is frozen, so a transition that changed its input would throw.
class Visit {
  constructor(name, state) {
    const fresh = !state;
    Object.assign(this, { name, state: frozen(state ?? linlens.initial()) });
    this.do("go");
    if (name === "weights" && fresh) this.do("recording", { name: "sharpness" }); // on the planted needle
  }

  do(type, more) {
    this.state = frozen(linlens.next(this.state, { type, panel: this.name, ...more }));
    return this;
  }

  get panel() {
    return this.state.panels[this.name];
  }

  get status() {
    return derive.status(this.state, this.name);
  }

  get picker() {
    return derive.picker(this.state, this.name);
  }

  // The options that the server would make of the pending request.
  get asked() {
    const { options, changes } = this.panel.pending;
    return Object.assign({}, options, ...changes.map((change) => change.set));
  }

  edit(values) {
    return this.do("edit", { values });
  }

  click(set) {
    return this.do("click", { change: { set } });
  }

  draw() {
    const { id, uploads } = this.panel.pending;
    const { file, config, ...options } = this.asked;
    const [spec, held] = [layout.panels[this.name], [options.mechanisms ?? []].flat()];
    const shown = Object.keys(spec.controls).filter((control) => control in options);
    const controls = Object.fromEntries(shown.map((control) => [control, options[control] ?? ""]));
    const side = {
      id: `run ${id}`,
      packed: "…",
      options,
      controls,
      files: Object.keys(uploads).filter((key) => uploads[key]),
      held,
      drawn: held,
      history: [id],
    };
    return this.do("drew", { id, side });
  }

  end(how = "done", message = "") {
    return this.do("ended", { id: this.panel.pending.id, how, message });
  }

  run() {
    return this.do("submit").draw().end();
  }

  reloaded() {
    return new Visit(
      this.name,
      linlens.next(linlens.initial(), { type: "restored", saved: JSON.parse(JSON.stringify(this.state)) }),
    );
  }

  // Another visitor, who follows this one's link.
  shared(side = this.panel.shown) {
    return new Visit(this.name).follow(links.describe(this.state, this.name, side));
  }

  follow(link) {
    return this.do("link", { link });
  }

  get examples() {
    return derive.examples(this.state, this.name).map(([label]) => label);
  }
}

test("every panel opens with nothing to run and nothing to say", () => {
  for (const name in layout.panels) {
    const visit = new Visit(name);
    assert.deepEqual([visit.panel.pending, visit.status.message, visit.picker.notice], [null, "", ""], name);
    assert.ok(
      visit.picker.inRow.length <= 5 && visit.picker.chosen.every((each) => visit.picker.inRow.includes(each)),
      name,
    );
  }
});

test("a second click joins the first, whose late answer is ignored", () => {
  const visit = new Visit("weights").click({ query: 5 });
  const first = visit.panel.pending.id;
  visit.do("click", { change: { click: { figure: "heads", x: 1, y: 0 } } });
  assert.deepEqual(visit.panel.pending.changes.map(Object.keys), [["set"], ["click"]]);
  assert.equal(linlens.next(visit.state, { type: "ended", panel: "weights", id: first, how: "done" }), visit.state);
  assert.deepEqual([visit.edit({ scale: 2 }).asked.query, visit.asked.scale], [5, 2]);
});

test("a click changes the shown result and leaves what was typed, with its notice", () => {
  const visit = new Visit("weights").edit({ length: 20 }).click({ query: 40 });
  assert.equal(visit.asked.length, 64);
  visit.draw().end();
  assert.deepEqual([visit.panel.draft.length, visit.status.kind], [20, "stale"]);
  assert.deepEqual([visit.do("submit").asked.length, visit.asked.query], [20, undefined]);
});

test("a click runs the shown file, not one that was only chosen", () => {
  const visit = new Visit("weights").edit({ source: "file", file: FILE }).run();
  visit.edit({ file: { path: "/uploads/b" } }).click({ query: 1 });
  assert.deepEqual(visit.panel.pending.uploads, { file: FILE });
  assert.deepEqual([visit.draw().end().panel.draft.file.path, visit.status.kind], ["/uploads/b", "stale"]);
});

test("another file or model forgets the layer and head", () => {
  const visit = new Visit("weights")
    .do("recording", { name: "sharpness_fact" })
    .click({ layer: 4, head: 6 })
    .draw()
    .end();
  assert.equal(visit.panel.draft.head, 6);
  visit.edit({ source: "file" }).edit({ file: FILE }).do("submit");
  assert.deepEqual([visit.asked.layer, visit.asked.head], ["", ""]);
});

test("a hidden control counts as its default, and keeps what was typed in it", () => {
  const visit = new Visit("weights").edit({ source: "text", text: "mine" }).edit({ source: "needle" });
  assert.equal(visit.status.message, "");
  assert.notEqual(visit.do("submit").asked.text, "mine");
  assert.equal(visit.draw().end().click({ query: 1 }).draw().end().panel.draft.text, "mine");
});

test("settings that change during a run are noticed until they are changed back", () => {
  const visit = new Visit("train").do("submit").edit({ dim: 32 });
  assert.match(visit.status.message, /^Running\. Settings changed\. Press Train/);
  assert.equal(visit.draw().end().status.kind, "stale");
  assert.equal(visit.edit({ dim: 16 }).status.message, "");
  assert.deepEqual(visit.do("submit").panel.pending.earlier, [1]);
});

test("typed facts are said not to count while a file does", () => {
  const visit = new Visit("facts").edit({ file: FILE }).draw().end().edit({ text: "a: b" });
  assert.match(visit.status.message, /^mine.npz is in use, so “Your facts” is not/);
  assert.deepEqual([visit.edit({ file: null }).asked.text, visit.panel.pending.uploads.file], ["a: b", null]);
});

test("a refused value is sent again with the next one", () => {
  const visit = new Visit("forgets").edit({ pairs: "0" }).end("error", "pairs must be at least 1");
  assert.equal(visit.status.message, "Pairs must be at least 1. The last result is still shown.");
  assert.equal(visit.edit({ gamma: 0.9 }).asked.pairs, "0");
});

test("a cancelled run keeps its part, and a recording ends a run", () => {
  const visit = new Visit("speed").do("submit").draw().do("cancel").draw().end("stopped");
  assert.match(visit.status.message, /the part that ran/);
  const part = visit.do("submit").draw().panel.shown;
  visit.do("recording", { name: "throughput_layers" });
  assert.deepEqual([visit.panel.pending, visit.panel.shown], [null, part]);
});

test("a click adds or removes one mechanism, and runs only what is missing", () => {
  const visit = new Visit("weights").do("pick", { mechanism: "delta" });
  assert.deepEqual(visit.asked.mechanisms, ["softmax", "elu", "delta"]);
  visit.draw().end().do("pick", { mechanism: "elu" });
  assert.deepEqual([visit.panel.pending, visit.picker.chosen], [null, ["softmax", "delta"]]);
  visit.do("pick", { mechanism: "softmax" }).do("pick", { mechanism: "delta" });
  assert.deepEqual(visit.picker.chosen, ["delta"]); // the last one stays
});

test("other questions follow the picks, or say why not", () => {
  const { state } = new Visit("weights").do("pick", { mechanism: "kda" });
  assert.deepEqual(new Visit("forgets", state).asked.mechanisms, ["softmax", "elu", "kda"]);
  assert.equal(new Visit("speed", state).status.message, "Press Time it here to add Kimi Delta Attention.");
  assert.equal(new Visit("scores", state).picker.notice, "This result does not have Kimi Delta Attention.");
  assert.equal(new Visit("size", state).picker.notice, "This question does not use the picked mechanisms.");
  assert.deepEqual(new Visit("size", state).edit({ preset: "" }).do("preset", { label: "GPT-2" }).asked.mechanisms, [
    "elu",
    "kda",
  ]);
  assert.deepEqual(new Visit("weights", state).do("recording", { name: "sharpness_code" }).picker.chosen, [
    "softmax",
    "elu",
  ]);
});

test("a link restores a live run beside its recording, and a recording with its picks", () => {
  const speed = new Visit("speed").do("recording", { name: "throughput_layers" }).edit({ dim: 32 }).run().shared();
  assert.deepEqual([speed.panel.reference.recording, speed.asked.dim], ["throughput_layers", "32"]);
  const bytes = new Visit("fits").do("probe", { probe: "bytes" }).do("pick", { mechanism: "taylor" });
  assert.deepEqual([bytes.shared().picker.chosen, bytes.shared().panel.draft.probe], [bytes.picker.chosen, "bytes"]);
  const lines = (only) => new Visit("fits").follow({ panel: "fits", recording: "recall_bytes", only }).picker.chosen;
  assert.deepEqual(
    ["all", "", "softmax,taylor"].map((only) => lines(only).length),
    [14, 4, 2],
  );
});

test("a probe has its own controls and recordings, follows the picks, and is found as it was left", () => {
  const visit = new Visit("forgets").edit({ pairs: "99" }).draw().end();
  const mine = visit.panel.shown;
  assert.deepEqual(visit.do("probe", { probe: "filler" }).examples, ["Gates and the delta rule", "Today's layers"]);
  assert.deepEqual(
    [visit.panel.shown.recording, visit.panel.draft.pairs, visit.status.kind],
    ["recall_filler", "32", "done"],
  );
  assert.deepEqual([visit.edit({ gamma: 0.9 }).asked.probe, visit.asked.writes], ["filler", null]);
  visit.do("probe", { probe: "age" });
  assert.deepEqual(
    [visit.panel.pending, visit.panel.shown, visit.panel.draft.pairs, visit.examples],
    [null, mine, "99", []],
  );
  visit.do("pick", { mechanism: "kda" }).do("probe", { probe: "update" });
  assert.deepEqual([visit.asked.probe, visit.asked.mechanisms.at(-1)], ["update", "kda"]);
  visit.follow({ panel: "forgets", probe: "overwrite", writes: "0" }).end("error", "writes must be at least 1");
  assert.equal(visit.panel.shown.recording, "recall_overwrite");
});

test("a needle, a trained model and one mechanism throughout wait for the button", () => {
  const needle = new Visit("forgets").do("probe", { probe: "needle" }).edit({ gamma: 0.9 });
  const asked = new Visit("facts").edit({ text: "a: b" }).edit({ model: "twins" }).edit({ separator: ":" });
  const uniform = new Visit("size").edit({ preset: "" }).edit({ batch: 2 });
  for (const visit of [needle, asked, uniform])
    assert.deepEqual([visit.panel.pending, visit.status.kind], [null, "stale"]);
  assert.equal(needle.do("submit").asked.lengths, "64, 256, 1024, 4096, 16384"); // the recording's need a GPU
  assert.deepEqual([asked.do("submit").asked.text, asked.asked.mechanisms], ["a: b", undefined]);
});

test("among the twins a pick runs nothing, and a state does not take over their mechanisms", () => {
  const visit = new Visit("facts").do("recording", { name: "facts_twins" });
  const { asked } = new Visit("facts", visit.state).edit({ model: "" });
  assert.deepEqual([asked.model, asked.mechanisms], ["", undefined]);
  assert.deepEqual([visit.do("pick", { mechanism: "window" }).panel.pending, visit.picker.chosen.length], [null, 6]);
});

test("another file is read afresh", () => {
  for (const model of ["", "twins"]) {
    const visit = new Visit("facts")
      .edit({ model })
      .edit({ file: FILE })
      .edit({ header: "yes", key_column: "2", charset: "cp1250" });
    const { header, key_column, charset } = visit
      .run()
      .edit({ file: { path: "/uploads/b" } })
      .do("submit").asked;
    assert.deepEqual([header, key_column, charset], ["auto", "", ""], model);
  }
});

test("a click does not discard a run of other input, and Run keeps a picked token", () => {
  const visit = new Visit("compare").edit({ text: "one two one" }).do("submit");
  const { id } = visit.panel.pending;
  assert.deepEqual([visit.click({ token: 3 }).panel.pending.id, visit.asked.text], [id, "one two one"]);
  assert.match(visit.status.message, /click again/);
  visit.draw().end().click({ token: 1 }).draw().end();
  assert.equal(visit.do("submit").asked.token, 1);
  assert.notEqual(visit.draw().end().edit({ text: "other words" }).do("submit").asked.token, 1);
});

test("an example does not lose what was typed", () => {
  const visit = new Visit("compare").edit({ text: "mine" });
  visit.do("preset", { label: "A list" }).draw().end();
  assert.equal(visit.examples.at(-1), "Put back what I typed");
  assert.equal(visit.do("retype").panel.draft.text, "mine");
});

test("a stage's view is in the address, and the address brings it back", () => {
  const visit = new Visit("start-blur");
  assert.equal(links.address(visit.state), "?panel=start-blur");
  const view = { ...visit.state.stages["start-blur"], text: "a & b #a", dim: 7, marks: [1], at: 1, phase: "write" };
  const address = links.address(visit.do("stage", { view, typed: true }).state);
  const link = Object.fromEntries(new URLSearchParams(address.slice(1)));
  assert.equal(address[0], "#");
  assert.deepEqual(new Visit("fits").do("link", { link }).state.stages["start-blur"], view);
  assert.deepEqual(visit.do("link", { link: { panel: "start-blur" } }).state.stages["start-blur"], view);
  assert.match(visit.do("link", { link: { ...link, dim: "999" } }).state.complaint, /dim must be .* 2 to 128/);
  assert.deepEqual(visit.state.texts, [view.text]);
});

test("every step of the story leads to a question, and every recording has a link", () => {
  for (const { tab, further } of Object.values(layout.sections))
    assert.ok(tab !== "start" || further in layout.sections);
  for (const [name, { recorded }] of Object.entries(layout.panels)) {
    const visit = new Visit(name);
    for (const source in recorded) {
      const { shown, reference } = visit.do("recording", { name: source }).panel;
      assert.match(
        links.spelled(links.describe(visit.state, name, reference ?? shown)),
        new RegExp(`^\\?.*recording=${source}`),
      );
    }
  }
});

test("a question takes over the user's input from its neighbour, unless it has its own", () => {
  const { state } = new Visit("compare").edit({ text: "mine" }).run();
  assert.equal(new Visit("inside", state).asked.text, "mine");
  const own = new Visit("compare", new Visit("inside").edit({ text: "its own" }).state).edit({ text: "mine" });
  assert.equal(new Visit("inside", own.state).panel.draft.text, "its own");
  const refused = new Visit("compare").edit({ text: " " }).do("submit").end("error", "the text is empty");
  assert.equal(new Visit("inside", refused.state).panel.pending, null);
});

test("a pick that the recording lacks is named", () => {
  const { notice } = new Visit("speed").do("pick", { mechanism: "kda" }).picker;
  assert.match(notice, /^The recording does not have Kimi Delta Attention; “.+” does\.$/);
});

test("a typed text goes into the fragment, and a file into no link", () => {
  const visit = new Visit("weights").do("theme", { theme: "dark" }).edit({ source: "text", text: "é&# " }).run();
  assert.match(links.address(visit.state), /^\?__theme=dark#panel=weights/);
  assert.equal(visit.shared().asked.text, "é&# ");
  assert.equal(links.address(visit.edit({ source: "file", file: FILE }).run().state), "?panel=weights&__theme=dark");
});

test("a reload keeps every result and draft, and says so of one that was too large", () => {
  const visit = new Visit("weights").edit({ source: "file", file: FILE }).run().edit({ layout: "hnd" });
  assert.deepEqual(visit.reloaded().state, JSON.parse(JSON.stringify(visit.state)));
  visit.state = structuredClone(visit.state);
  delete visit.panel.shown.packed;
  assert.match(visit.reloaded().status.message, /too large to keep over a reload, and is gone/);
});

test("after any events, what is drawn is selected and a quiet panel shows its controls", () => {
  let seed = 1;
  const any = (list) => list[(seed = (seed * 16807) % 2147483647) % list.length];
  for (let walk = 0; walk < 60; walk++) {
    const visit = new Visit("weights");
    const moves = [
      () =>
        visit.edit(
          any([
            { length: any([8, 64]) },
            { scale: any([1, 2]) },
            { source: any(["needle", "text"]) },
            { text: any(["a", "b"]) },
          ]),
        ),
      () => visit.click({ query: any([1, 2]) }),
      () => visit.do("pick", { mechanism: any(["softmax", "elu", "delta"]) }),
      () => visit.do("recording", { name: any(["sharpness", "sharpness_code"]) }),
      () => visit.do(any(["submit", "cancel"])),
      () => visit.panel.pending && visit.end(any(["error", "stopped"]), "no"),
      ...Array(3).fill(() => visit.panel.pending && visit.draw().end()),
    ];
    for (let step = 0; step < 30; step++) {
      any(moves)();
      const { shown, draft } = visit.panel;
      assert.ok(derive.drawn(visit.state, "weights", shown).every((name) => visit.picker.chosen.includes(name)));
      if (visit.status.kind !== "done") continue;
      for (const control of linlens.within(["source", "length", "scale", "text"], derive.visible("weights", draft))) {
        assert.equal(shown.options[control], draft[control], `${control} in walk ${walk}`);
      }
    }
  }
});

test("each form of each rule gives the recurrence's outputs", () => {
  const { N, INPUTS, frames } = linlens.forms;
  const dot = (a, b) => a.reduce((sum, x, i) => sum + x * b[i], 0);
  for (const [rule, { Q, K, V }] of Object.entries(INPUTS)) {
    let columns = V[0].map(() => [0, 0, 0]);
    const right = Q.map((q, t) => {
      columns = columns.map((column, j) => {
        const u = V[t][j] - (rule === "delta" ? 0.7 * dot(column, K[t]) : 0);
        return column.map((x, f) => 0.7 * x + K[t][f] * u);
      });
      return columns.slice(0, 3).map((column) => dot(column, q) / (rule === "add" ? dot(columns[3], q) : 1));
    });
    for (const size of [2, 3, 4, 6, N]) {
      const { out } = frames({ rule, size, gamma: 0.7 }).at(-1);
      assert.ok(
        right.every((row, t) => row.every((x, j) => Math.abs(x - out[t][j]) < 1e-12)),
        `${rule}, ${size}`,
      );
    }
  }
});
