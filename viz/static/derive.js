// What follows from the view state: which controls show, which mechanisms are drawn, and every notice.
// These are pure functions, as are state.js and links.js.
(() => {
  const { panels: specs, sections, mechanisms, story } = linlens.layout;
  const CHIPS = 5;

  const identity = (value) => JSON.stringify(value?.path ?? value ?? ""); // an upload is known by its path
  const same = (a, b) => identity(a) === identity(b);
  const unique = (names) => [...new Set(names)];
  const within = (names, allowed) => names.filter((name) => allowed.includes(name));
  const without = (names, others) => names.filter((name) => !others.includes(name));
  const listed = (names) => new Intl.ListFormat("en-GB").format(names.map((name) => mechanisms[name]?.label ?? name));

  // Refusals start with a plain word, in lower case.
  const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");

  const here = (state) => state.at[state.tab];
  const inSight = (state, name) => name === here(state) || (state.tab === story && sections[name].tab === story);

  // Controls

  function visible(name, values) {
    const { controls, when } = specs[name];
    const holds = ([other, allowed]) => allowed.some((value) => same(value, values[other]));
    return Object.keys(controls).filter((control) => Object.entries(when[control] ?? {}).every(holds));
  }

  // Pairs of an upload and the control whose place it takes.
  function overridden(name, values) {
    const shown = visible(name, values);
    return Object.entries(specs[name].overrides).filter(([upload]) => values[upload] && shown.includes(upload));
  }

  // The controls in which the draft differs from `basis`, and which a run would heed.
  function edited(name, draft, basis) {
    const heeded = without(
      visible(name, draft),
      overridden(name, draft).map(([, control]) => control),
    );
    return heeded.filter((control) => !same(draft[control], basis[control]));
  }

  // Whether the user has typed, run or opened something in a panel.
  function worked(state, name) {
    const { draft, pending, shown } = state.panels[name];
    const own = shown && (!shown.recording || edited(name, draft, shown.basis).length);
    return Boolean(pending || own);
  }

  // What was typed into the panel's boxes and has since given way to an example or a link.
  function displaced(state, name) {
    const { own, draft } = state.panels[name];
    return Object.keys(own).filter((box) => own[box].trim() && !same(own[box], draft[box]));
  }

  // Mechanisms

  const sides = (panel) => [panel.shown, panel.reference].filter(Boolean);
  const picks = (state, name) => (specs[name].picker ? state.picked : null);

  // Those of a result that are drawn.
  function drawn(state, name, side) {
    const wanted = picks(state, name) ?? [];
    if (!within(wanted, side.held).length) return side.drawn;
    return within(side.held, [...wanted, ...specs[name].baselines]);
  }

  // The same, as the server is asked for them. Null is the whole result.
  function only(state, name, side) {
    const names = drawn(state, name, side);
    return names.length === side.held.length && (side.whole || !side.recording || !names.length) ? null : names;
  }

  function usable(state, name) {
    const held = sides(state.panels[name]).flatMap((side) => side.held);
    return specs[name].picker ? within(Object.keys(mechanisms), [...specs[name].takes, ...held]) : [];
  }

  // Picks that this panel could run, but has not.
  function waiting(state, name) {
    const { shown, reference } = state.panels[name];
    const side = shown ?? reference;
    return without(within(picks(state, name) ?? [], specs[name].takes), [...side.held, ...(side.asked ?? [])]);
  }

  // Those of them that no pending run brings either.
  const unasked = (state, name) => without(waiting(state, name), state.panels[name].pending?.options.mechanisms ?? []);

  function selected(state, name) {
    const lines = sides(state.panels[name]).flatMap((side) => drawn(state, name, side));
    return within(usable(state, name), [...lines, ...waiting(state, name)]);
  }

  // What the next run computes, or null to leave that to the panel.
  function toRun(state, name) {
    const { takes } = specs[name];
    const { shown, reference } = state.panels[name];
    const wanted = within(picks(state, name) ?? [], takes);
    const names = wanted.length ? wanted : within((shown ?? reference).drawn, takes);
    return names.length ? names : null;
  }

  function picker(state, name) {
    const [all, chosen] = [usable(state, name), selected(state, name)];
    const row = unique([...chosen, ...within(specs[name].usual, all), ...all]).slice(0, Math.max(CHIPS, chosen.length));
    const unused = specs[name].workbench ? [] : without(state.picked ?? [], all);
    const why = specs[name].takes.length ? "This question cannot use" : "This result does not have";
    const { reference } = state.panels[name];
    const unrecorded = reference ? without(within(state.picked ?? [], all), reference.held) : [];
    return {
      all,
      chosen,
      row: within(all, row),
      waiting: waiting(state, name),
      locked: chosen.length === 1 ? chosen : specs[name].baselines,
      notice: [
        unused.length &&
          (all.length ? `${why} ${listed(unused)}.` : "This question does not use the picked mechanisms."),
        unrecorded.length && `The recording does not have ${listed(unrecorded)}${elsewhere(name, unrecorded)}.`,
      ]
        .filter(Boolean)
        .join(" "),
    };
  }

  function elsewhere(name, wanted) {
    const other = Object.values(specs[name].recorded).find(({ held }) => !without(wanted, held).length);
    return other ? `; “${other.label}” does` : "";
  }

  // Notices

  function notice(state, name) {
    const spec = specs[name];
    const { draft, pending, shown } = state.panels[name];
    if (edited(name, draft, pending?.from ?? shown?.basis ?? spec.values).length)
      return spec.run ? `Settings changed. Press ${spec.run} to apply them.` : "";
    for (const [upload, control] of overridden(name, draft)) {
      if (!same(draft[control], spec.values[control]))
        return `${draft[upload].orig_name} is in use, so “${spec.controls[control]}” is not. Clear the file to use what you typed.`;
    }
    const missing = spec.run ? unasked(state, name) : [];
    return missing.length ? `Press ${spec.run} to add ${listed(missing)}.` : "";
  }

  function status(state, name) {
    const { pending, outcome } = state.panels[name];
    const more = pending?.early ? "That was the last result; click again once this one is drawn." : notice(state, name);
    const say = (kind, ...parts) => ({
      kind,
      message: parts.filter(Boolean).join(" "),
      fraction: pending?.fraction ?? null,
    });
    if (pending) return say("running", more ? sentence(pending.message) : pending.message, more);
    if (outcome?.error)
      return say("error", sentence(outcome.error), outcome.gone ? "" : "The last result is still shown.");
    if (outcome)
      return say(
        "stopped",
        "Cancelled.",
        outcome.drew ? "The figures show the part that ran." : "The last result is still shown.",
        more,
      );
    return say(more ? "stale" : "done", more);
  }

  Object.assign(linlens, { same, within, without, sentence });
  linlens.derive = {
    here,
    inSight,
    visible,
    edited,
    worked,
    displaced,
    sides,
    drawn,
    only,
    unasked,
    toRun,
    picker,
    status,
  };
})();
