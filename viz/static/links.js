// Links that restore a view, and embed addresses. Both hold all they need, so they outlive the server.
(() => {
  const LONGEST_QUERY = 2000; // past this, proxies refuse an address, but a fragment is never sent
  const RESERVED = ["panel", "recording", "figure", "__theme"];
  const root = () => location.origin + location.pathname.replace(/[^/]*$/, "");

  function link(panel, view, figure) {
    const query = new URLSearchParams({ panel: panel.name, ...(figure && { figure }) });
    if (panel.isRecording(view)) query.set("recording", view.recording);
    else {
      if (panel.spec.local.some((name) => view.config[name])) return null;
      for (const [name, value] of Object.entries(view.config)) {
        if (name !== "device" && !panel.spec.local.includes(name)) query.set(name, value ?? "");
      }
    }
    return `${root()}${String(query).length > LONGEST_QUERY ? "#" : "?"}${query}`;
  }

  function readLink() {
    const text = location.hash.includes("panel=") ? location.hash : location.search;
    const query = Object.fromEntries(new URLSearchParams(text.slice(1)));
    if (!query.panel) return null;
    // Mail and social sites append tracking parameters to links.
    const ours = ([name]) => !RESERVED.includes(name) && !/^(utm_|__|fbclid$|gclid$)/.test(name);
    const options = Object.fromEntries(Object.entries(query).filter(ours));
    return { panel: query.panel, recording: query.recording, figure: query.figure, options };
  }

  function embed(panel, view, figure, style) {
    const query = new URLSearchParams(style);
    return panel.isRecording(view)
      ? `${root()}embed/${view.recording}/${figure}?${query}`
      : `${root()}embed/${figure}?${query}#${view.result}`;
  }

  // Chromium was seen to fetch the page again after its address changes, so wait for a pause in the clicking.
  let timer;
  function showAddress(address) {
    clearTimeout(timer);
    if (address) timer = setTimeout(() => history.replaceState(null, "", address), 1500);
  }

  Object.assign(linlens, { showAddress, link, readLink, embed });
})();
