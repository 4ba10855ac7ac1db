// Reaching a run in flight by its ticket. Gradio neither stops one promptly nor says when its server has gone.
(() => {
  const CHECK_MS = 2000;
  const MOST_MISSES = 15; // a busy server may take a while to start a run
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  // Whether the server knows the run, or null if there is no server.
  async function ask(verb, request) {
    const response = await fetch(`linlens/${verb}/${request.ticket}`, { method: "POST" }).catch(() => null);
    return response?.ok ? response.json() : null;
  }

  linlens.stopRun = async (panel, request) => {
    if (request.stopping) return;
    request.stopping = true;
    while (panel.request === request && (await ask("stop", request)) === false) await sleep(150);
  };

  linlens.watchRun = async (panel, request) => {
    let misses = 0;
    while (misses < MOST_MISSES) {
      await sleep(CHECK_MS);
      if (panel.request !== request) return;
      const known = await ask("knows", request);
      misses = known ? 0 : misses + (known === null ? MOST_MISSES / 2 : 1);
    }
    if (panel.request === request) panel.lost();
  };
})();
