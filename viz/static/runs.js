// Carries a panel's pending request to the server, and the answers back as events.
// Gradio neither stops a run promptly nor says when its server has gone, so a run is also reached by its ticket.
(() => {
  const CHECK_MS = 2000;
  const MOST_MISSES = 15; // a busy server may take a while to start a run
  const { sleep } = linlens;

  linlens.token = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

  // Whether the server knows the run, or null if there is no server.
  async function ask(verb, { ticket }, query = "") {
    const response = await linlens.post(`linlens/${verb}/${ticket}${query}`).catch(() => null);
    return response && response.json();
  }

  linlens.Runner = class {
    constructor(name) {
      this.name = name;
      this.flying = null; // the request that the server has
    }

    tell(type, id, more) {
      linlens.dispatch({ type, panel: this.name, id, ...more });
    }

    // One run at a time: a newer request stops the one in flight, and goes when that has ended.
    follow(pending) {
      const { flying } = this;
      if (flying && (flying.id !== pending?.id || pending.cancelled)) this.stop(flying, flying.id === pending?.id);
      if (flying || this.due === pending?.id) return;
      clearTimeout(this.timer);
      this.due = pending?.id;
      if (pending) this.timer = setTimeout(() => this.send(), pending.pause);
    }

    send() {
      const { id, options, changes, earlier, uploads, cancelled } = linlens.state.panels[this.name].pending;
      this.due = undefined;
      if (cancelled) return this.tell("ended", id, { how: "stopped" });
      this.flying = { id, ticket: linlens.token() };
      linlens.wires[this.name].send({ ticket: this.flying.ticket, options, changes, earlier }, uploads);
      this.watch(this.flying);
    }

    async stop(run, keep) {
      if (run.stopping) return;
      run.stopping = true;
      while (this.flying === run && (await ask("stop", run, keep ? "?keep" : "")) === false) await sleep(150);
    }

    async watch(run) {
      for (let misses = 0; misses < MOST_MISSES;) {
        await sleep(CHECK_MS);
        if (this.flying !== run) return;
        const known = await ask("knows", run);
        misses = known ? 0 : misses + (known === null ? MOST_MISSES / 2 : 1);
      }
      if (this.flying === run) this.lost();
    }

    lost() {
      const message = "the server cannot be reached, or has lost this run or its upload";
      if (this.flying) this.onStatus({ ticket: this.flying.ticket, state: "error", message });
    }

    async onStatus({ ticket, state: how, message, fraction }) {
      const run = this.flying;
      if (ticket !== run?.ticket) return;
      if (how === "running") return this.tell("progress", run.id, { message, fraction });
      await sleep(0); // a view of the same batch comes first
      if (this.flying !== run) return;
      this.flying = null;
      this.tell("ended", run.id, { how, message });
      this.follow(linlens.state.panels[this.name].pending);
    }

    onView(view) {
      if (view.ticket === this.flying?.ticket) this.tell("drew", this.flying.id, { side: linlens.keepView(view) });
    }
  };
})();
