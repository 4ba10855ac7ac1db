// Links that restore a view, and embed addresses. Both hold all they need, so they outlive the server.
(() => {
  const { derive } = linlens;
  const { panels: specs, sections } = linlens.layout;
  const RESERVED = ["panel", "recording", "beside", "only", "figure"];

  // A run's options hold what was typed. A fragment is never sent, so no log or Referer gets that.
  const spelled = (query) => `${[...query.keys()].every((key) => RESERVED.includes(key)) ? "?" : "#"}${query}`;

  // The query for one result of a panel, or null if a file went into it. `target` may be another panel.
  function query(state, name, side, figure, target = name) {
    if (side.files.length && !side.recording) return null;
    const found = new URLSearchParams({ panel: target, ...(figure && { figure }) });
    const only = specs[name].picker ? derive.only(state, name, side) : target !== name && side.recording && side.drawn;
    const { reference } = state.panels[name];
    if (side.recording) found.set("recording", side.recording);
    else for (const [option, value] of Object.entries(side.options)) found.set(option, value ?? "");
    if (!side.recording && reference) found.set("beside", reference.recording);
    if (only?.length) found.set("only", only);
    return found;
  }

  function link(...parts) {
    const found = query(...parts);
    return found && spelled(found);
  }

  // Where a step of the story leads: the same result, in the workbench. A recording gives way to the user's own work.
  function onwards(state, name) {
    const [target, { shown }] = [specs[name].workbench, state.panels[name]];
    const recorded = specs[target] && shown.recording in specs[target].recorded && !derive.worked(state, target);
    const carries = specs[target] && (!shown.recording || recorded);
    return carries ? link(state, name, shown, null, target) : `?panel=${target}`;
  }

  // The address of the whole view. It says no more than it must.
  function address(state) {
    const name = derive.here(state);
    const panel = state.panels[name];
    const side = panel?.shown ?? panel?.reference;
    const usual =
      !side ||
      (side.recording === Object.keys(specs[name].recorded)[0] && !side.whole && !(specs[name].picker && state.picked));
    const bare = new URLSearchParams({ panel: name, ...(panel?.figure && { figure: panel.figure }) });
    const found = (!usual && query(state, name, side, panel.figure)) || bare;
    if (String(found) === `panel=${Object.keys(sections)[0]}`) found.delete("panel");
    const theme = state.theme ? `__theme=${state.theme}` : ""; // Gradio reads this one itself
    const text = spelled(found);
    return text[0] === "#"
      ? `${theme && "?"}${theme}${text}`
      : `?${[String(found), theme].filter(Boolean).join("&")}`.replace(/^\?$/, "");
  }

  function readLink({ search, hash }) {
    const given = Object.fromEntries(new URLSearchParams((hash.includes("panel=") ? hash : search).slice(1)));
    if (!given.panel) return null;
    // Mail and social sites append tracking parameters to links.
    const ours = ([name]) => !RESERVED.includes(name) && !/^(utm_|__|fbclid$|gclid$)/.test(name);
    const { panel, recording, beside, figure } = given;
    const options = Object.fromEntries(Object.entries(given).filter(ours));
    return { panel, recording, beside, figure, only: given.only?.split(","), options };
  }

  function embed(side, packed, figure, style) {
    const query = new URLSearchParams(style);
    return side.recording ? `embed/${side.recording}/${figure}?${query}` : `embed/${figure}?${query}#${packed}`;
  }

  linlens.links = { link, onwards, address, readLink, embed };
})();
