// Links that restore a view, and embed addresses. Both hold all they need, so they outlive the server.
// A link that is opened goes through core/stored/links.py first.
(() => {
  const { derive } = linlens;
  const { panels: specs, sections } = linlens.layout;
  const ADDRESS = ["panel", "recording", "beside", "only", "figure"];

  // The parameters for one result of a panel, or null if a file went into it. `target` may be another panel.
  function describe(state, name, side, figure, target = name) {
    if (side.files.length && !side.recording) return null;
    const only = specs[name].picker ? derive.only(state, name, side) : target !== name && side.recording && side.drawn;
    const { reference } = state.panels[name];
    const options = Object.entries(side.options).map(([option, value]) => [option, String(value ?? "")]);
    const run = { ...Object.fromEntries(options), ...(reference && { beside: reference.recording }) };
    const result = side.recording ? { recording: side.recording } : run;
    return { panel: target, ...(figure && { figure }), ...result, ...(only && { only: String(only) }) };
  }

  // A run's options hold what was typed. A fragment is never sent, so no log or Referer gets that.
  const spelled = (link) =>
    `${Object.keys(link).every((key) => ADDRESS.includes(key)) ? "?" : "#"}${new URLSearchParams(link)}`;

  // Where a step of the story leads: the same result, in the workbench. A recording gives way to the user's own work.
  function onwards(state, name) {
    const [target, { shown }] = [specs[name].workbench, state.panels[name]];
    const recorded = specs[target] && shown.recording in specs[target].recorded && !derive.worked(state, target);
    return specs[target] && (!shown.recording || recorded)
      ? describe(state, name, shown, null, target)
      : { panel: target };
  }

  // The address of the whole view. It says no more than it must.
  function address(state) {
    const name = derive.here(state);
    const { shown, reference, figure } = state.panels[name] ?? {};
    const side = shown ?? reference;
    const usual = !side || (side.recording === Object.keys(specs[name].recorded)[0] && !derive.picks(state, name));
    const text = spelled((!usual && describe(state, name, side, figure)) || { panel: name, ...(figure && { figure }) });
    const url = new URL(text === `?panel=${Object.keys(sections)[0]}` ? "" : text, "http://page");
    if (state.theme) url.searchParams.set("__theme", state.theme); // Gradio reads this one itself
    return url.search + url.hash;
  }

  function embed({ recording, packed }, figure, style) {
    const query = new URLSearchParams(style);
    return recording ? `embed/${recording}/${figure}?${query}` : `embed/${figure}?${query}#${packed}`;
  }

  linlens.links = { describe, spelled, onwards, address, embed };
})();
