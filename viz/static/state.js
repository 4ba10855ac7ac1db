// The one view state, and every way in which it changes. All that the page shows is drawn from it.
//
//   tab, at      the open tab, and each tab's open question
//   theme        "light" or "dark", or null to follow the system
//   picked       the mechanisms, or null to leave each result with its own
//   complaint    about a link or a file that reached no panel
//   panels       for each:
//     draft        what its controls hold
//     own          what was last typed into its boxes
//     borrowed     what it took over from another panel's controls
//     pending      the run that is wanted. `from` is what the controls held that it stands for
//     shown        its result: a summary from ui/board.py, the `basis` that the controls held for it,
//                  and either a recording's name or the result itself, `packed`
//     reference    the recording beside that
//     outcome      how the last run ended, if not well
//     figure, unfolded   the figure that was asked for, and whether the secondary ones show
(() => {
  const { same, within, without, derive } = linlens;
  const { panels: specs, sections, mechanisms, story } = linlens.layout;
  const PAUSE = { typed: 600, moved: 80, picked: 400 }; // ms of quiet before a run is sent

  const mapped = (object, value) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, value(v, k)]));
  const some = (object, names) => Object.fromEntries(names.map((name) => [name, object[name]]));
  const change = (state, name, parts) => ({
    ...state,
    panels: { ...state.panels, [name]: { ...state.panels[name], ...parts } },
  });

  function recording(name, source, whole = false) {
    const { whole: rest, label, ...summary } = specs[name].recorded[source];
    return { ...summary, ...(whole && rest), whole, recording: source, id: source, uploads: {} };
  }

  function opening(spec, name) {
    const first = { ...recording(name, Object.keys(spec.recorded)[0]), basis: spec.values };
    const results = spec.beside ? { shown: null, reference: first } : { shown: first, reference: null };
    const quiet = { pending: null, outcome: null, figure: null, unfolded: false };
    return { draft: spec.values, own: {}, borrowed: {}, ...results, ...quiet };
  }

  function initial() {
    const at = Object.fromEntries(
      Object.entries(sections)
        .reverse()
        .map(([name, { tab }]) => [tab, name]),
    );
    return { tab: story, at, theme: null, picked: null, complaint: "", runs: 0, panels: mapped(specs, opening) };
  }

  // Show a result. A control follows it unless it has been edited since `from`, or is hidden.
  // `stay` are boxes that keep their text, of which the result may hold only the part that ran.
  function show(state, name, side, from, follows = true, stay = []) {
    const own = { ...from, ...side.controls, ...some(side.uploads, specs[name].uploads), ...some(from, stay) };
    const basis = follows
      ? {
          ...from,
          ...some(
            mapped(own, (value) => value ?? null),
            derive.visible(name, own),
          ),
        }
      : from;
    const draft = mapped(state.panels[name].draft, (value, control) =>
      same(value, from[control]) ? basis[control] : value,
    );
    return change(state, name, { draft, shown: { ...side, basis } });
  }

  // Requests. ui/request.py reads them.

  function ask(state, name, request) {
    const earlier = state.panels[name].shown?.history ?? [];
    const pending = { changes: [], uploads: {}, pause: 0, earlier, ...request, id: state.runs + 1, message: "Running" };
    return change({ ...state, runs: pending.id }, name, { pending, outcome: null });
  }

  function withPicks(state, name, options) {
    const names = derive.toRun(state, name);
    return names ? { ...options, mechanisms: names } : options;
  }

  // Run what the controls hold. A hidden one counts as its default.
  function fromDraft(state, name, more = {}) {
    const { draft } = state.panels[name];
    const { blank, uploads } = specs[name];
    const shown = derive.visible(name, draft);
    const options = withPicks(state, name, { ...blank, ...some(draft, without(shown, uploads)) });
    return ask(state, name, { options, uploads: some(draft, within(shown, uploads)), from: draft, ...more });
  }

  // Run the shown result again with a change. Changes that are still on their way are kept.
  function amend(state, name, changes, more = {}) {
    const { shown, pending, draft } = state.panels[name];
    const files = Object.fromEntries(shown.files.map((file) => [file, "wanted"]));
    const typed = some(shown.basis, within(specs[name].boxes, derive.visible(name, shown.basis)));
    const options = { ...shown.options, ...typed, ...files, ...(draft.device && { device: shown.basis.device }) };
    const { changes: before = [], from = shown.basis, follows } = pending?.amends ? pending : {};
    const [last, next] = [before.at(-1), changes[0]];
    const all =
      last?.set && next?.set
        ? [...before.slice(0, -1), { set: { ...last.set, ...next.set } }]
        : [...before, ...changes];
    const request = { options: withPicks(state, name, options), changes: all, uploads: shown.uploads, from, follows };
    return ask(state, name, { ...request, amends: true, ...more });
  }

  // A live control or a pick has moved. What a click chose has no control, and lasts while the input is the same.
  function rerun(state, name, moved, pause) {
    const { live, uploads, when } = specs[name];
    const { draft, shown, pending } = state.panels[name];
    const edited = [...new Set([...moved, ...derive.edited(name, draft, shown.basis)])];
    const reshapes = (control) => uploads.includes(control) || Object.values(when).some((rule) => control in rule);
    const sameInput = edited.every((control) => (live.includes(control) || control === "device") && !reshapes(control));
    const fileIsGone = !moved.length && shown.files.some((file) => !shown.uploads[file]);
    if (!sameInput || fileIsGone || (pending && !pending.amends)) return fromDraft(state, name, { pause });
    return amend(state, name, [{ set: some(draft, edited) }], { from: draft, pause });
  }

  // A quick panel runs the picks that it lacks. A slow one says so, and waits for its button.
  function followPicks(state, pause = 0) {
    const name = derive.here(state);
    if (!specs[name]?.live.includes("mechanisms")) return state;
    const { pending } = state.panels[name];
    if (!derive.unasked(state, name).length && !(pending && pause)) return state;
    return pending && !pending.amends ? fromDraft(state, name, { pause }) : amend(state, name, [], { pause });
  }

  // A panel that is opened takes over the user's input from another, unless it has some of its own.
  function borrow(state) {
    const name = derive.here(state);
    for (const [source, controls] of Object.entries(specs[name]?.borrows ?? {})) {
      const [{ draft, borrowed, shown, pending }, theirs] = [state.panels[name], state.panels[source].draft];
      const differ = (a, b) => controls.some((control) => !same(a[control], b[control]));
      const free = !pending && ((shown.recording && !differ(draft, shown.basis)) || !differ(draft, borrowed));
      if (!free || state.panels[source].outcome?.error) continue;
      if (![specs[source].values, borrowed, draft].every((other) => differ(theirs, other))) continue;
      const next = change(state, name, {
        draft: { ...draft, ...some(theirs, controls) },
        borrowed: some(theirs, controls),
      });
      // A quick panel runs it at once, unless that would also run some other change, such as a model to download.
      if (!specs[name].live.length || derive.edited(name, draft, shown.basis).length) return next;
      const emptied = blanked(name, Object.values(specs[name].resets).flat());
      return fromDraft(change(next, name, { draft: { ...next.panels[name].draft, ...emptied } }), name);
    }
    return state;
  }

  const blanked = (name, controls) => mapped(some(specs[name].blank, controls), (value) => value ?? "");
  const go = (state, name) => ({ ...state, tab: sections[name].tab, at: { ...state.at, [sections[name].tab]: name } });
  const current = (state, { panel, id }) => state.panels[panel].pending?.id === id;

  function choose(state, name, source, whole) {
    const side = recording(name, source, whole);
    const idle = change(specs[name].picker ? { ...state, picked: null } : state, name, {
      pending: null,
      outcome: null,
    });
    return specs[name].beside
      ? change(idle, name, { reference: side })
      : show(idle, name, side, idle.panels[name].draft);
  }

  // A step of the story that leads `onwards` brings its result, and leaves what was typed here in its box.
  function followLink(state, { panel: name, recording: source, beside, only, figure, options }, onwards) {
    if (!Object.hasOwn(sections, name))
      return { ...state, complaint: "This link names a panel that the page does not have." };
    let next = go(state, name);
    if (!specs[name]) return next;
    next = change(next, name, { figure: figure ?? null });
    const named = source ?? beside;
    if (named && !Object.hasOwn(specs[name].recorded, named)) {
      return change(next, name, { outcome: { error: `this question has no recording “${named.slice(0, 60)}”` } });
    }
    // A link that names no mechanisms opens its recording whole.
    if (named) next = choose(next, name, named, Boolean(source && !only && specs[name].picker));
    if (source && specs[name].beside) next = change(next, name, { shown: null });
    const runs = !source && specs[name].run !== null && Object.keys(options).length > 0;
    const { draft, own: typed } = next.panels[name];
    const kept = Object.keys(typed).filter((box) => onwards && same(typed[box], draft[box]) && box in options);
    const from = { ...draft, ...some(options, kept) };
    if (runs) next = ask(next, name, { options, from, follows: true, linked: true });
    if (!specs[name].picker || !(runs || named)) return followPicks(next);
    const own = source && String(only) === String(specs[name].recorded[source].drawn);
    return { ...next, picked: only && !own ? only : null };
  }

  const transitions = {
    tab: (state, { tab }) => followPicks(borrow({ ...state, tab })),
    go: (state, { panel }) => followPicks(borrow(go(state, panel))),
    theme: (state, { theme }) => ({ ...state, theme }),
    link: (state, { link, onwards }) => followLink({ ...state, complaint: "" }, link, onwards),
    complain: (state, { message }) => ({ ...state, complaint: message }),
    turn: (state, { panel, figure }) => change(state, panel, { figure }),
    unfold: (state, { panel, open }) => change(state, panel, { unfolded: open, figure: null }),
    recording: (state, { panel, name }) => choose(state, panel, name),

    pick(state, { panel, mechanism }) {
      const { chosen, all, locked } = derive.picker(state, panel);
      if (locked.includes(mechanism)) return state;
      const kept = [...chosen, ...without(state.picked ?? [], all)]; // other questions can use those
      const picked = chosen.includes(mechanism) ? without(kept, [mechanism]) : [...kept, mechanism];
      return followPicks({ ...state, picked: within(Object.keys(mechanisms), picked) }, PAUSE.picked);
    },

    edit(state, { panel: name, values }) {
      const { live, typed, resets, boxes } = specs[name];
      const { draft: before, own, outcome } = state.panels[name];
      const moved = Object.keys(values).filter((control) => !same(values[control], before[control]));
      if (!moved.length) return state;
      const emptied = moved.flatMap((control) => resets[control] ?? []);
      const next = change(state, name, {
        draft: { ...before, ...blanked(name, emptied), ...values },
        own: { ...own, ...some(values, within(moved, boxes)) },
        outcome: outcome?.error ? null : outcome,
      });
      if (!within(moved, live).length) return next;
      return rerun(next, name, moved, within(moved, typed).length ? PAUSE.typed : PAUSE.moved);
    },

    submit(state, { panel: name }) {
      const quick = state.panels[name].shown && !specs[name].beside && specs[name].live.length;
      return quick ? rerun(state, name, [], 0) : fromDraft(state, name);
    },

    retype: (state, { panel }) =>
      change(state, panel, { draft: { ...state.panels[panel].draft, ...state.panels[panel].own } }),

    preset: (state, { panel, label }) =>
      fromDraft(state, panel, { changes: [{ set: specs[panel].presets[label] }], follows: true }),

    // A run of other input goes on: the click was on a figure that it is about to replace.
    click(state, { panel, change: made }) {
      const { pending } = state.panels[panel];
      if (!specs[panel].run) return state;
      if (pending && !pending.amends && !pending.drew && !pending.cancelled)
        return change(state, panel, { pending: { ...pending, early: true } });
      return amend(state, panel, [made], { follows: true, clicked: true });
    },

    cancel(state, { panel }) {
      const { pending } = state.panels[panel];
      return pending
        ? change(state, panel, { pending: { ...pending, cancelled: true, message: "Cancelling" } })
        : state;
    },

    progress(state, event) {
      const { pending } = state.panels[event.panel];
      if (!current(state, event) || pending.cancelled) return state;
      return change(state, event.panel, { pending: { ...pending, message: event.message, fraction: event.fraction } });
    },

    drew(state, event) {
      if (!current(state, event)) return state;
      const { pending } = state.panels[event.panel];
      const asked = [pending.options.mechanisms ?? []].flat();
      const side = { ...event.side, run: pending.id, uploads: pending.uploads, asked };
      const stay = pending.amends ? specs[event.panel].boxes : [];
      const next = show(state, event.panel, side, pending.from, Boolean(pending.follows), stay);
      return change(next, event.panel, {
        pending: { ...pending, drew: true, early: false, from: next.panels[event.panel].shown.basis },
      });
    },

    ended(state, event) {
      if (!current(state, event)) return state;
      const { drew } = state.panels[event.panel].pending;
      const outcome = { done: null, stopped: { drew }, error: { error: event.message } }[event.how];
      return change(state, event.panel, { pending: null, outcome });
    },

    failed: (state, { panel, message }) => change(state, panel, { outcome: { error: message, gone: true } }),

    opened(state, { panel, side }) {
      const next = change({ ...go(state, panel), picked: null, complaint: "" }, panel, {
        pending: null,
        outcome: null,
      });
      return show(next, panel, { ...side, opened: true, uploads: {} }, next.panels[panel].draft);
    },

    // After a reload no run is in flight, and a result may have been too large to keep.
    restored: (state, { saved }) => ({ ...saved, panels: mapped(saved.panels, restore) }),
  };

  function restore(panel, name) {
    const { pending, shown } = panel;
    const stopped = pending && !pending.linked ? { pending: null, outcome: { drew: pending.drew } } : {};
    if (!shown || shown.recording || shown.packed) return { ...panel, ...stopped };
    const error = "this view was too large to keep over a reload, and is gone; run it or open its file again";
    return { ...opening(specs[name], name), draft: panel.draft, own: panel.own, outcome: { error, gone: true } };
  }

  // What is done in a step of the story makes that the step in the address.
  const touches = ["edit", "submit", "turn", "recording"];
  function next(state, event) {
    const changed = transitions[event.type](state, event);
    const step = changed !== state && touches.includes(event.type) && sections[event.panel].tab === story;
    return step ? { ...changed, at: { ...changed.at, [story]: event.panel } } : changed;
  }

  Object.assign(linlens, { initial, next });
})();
