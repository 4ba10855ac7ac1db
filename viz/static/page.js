// The page's loop: an event changes the state, and everything in sight is drawn from the new one.
(() => {
  const { el, derive, gradio, without } = linlens;
  const { panels: specs, sections, story } = linlens.layout;
  const each = (make) => Object.fromEntries(Object.keys(specs).map((name) => [name, make(name)]));

  linlens.state = linlens.initial();
  linlens.wires = each((name) => new gradio.Wire(name));
  linlens.runners = each((name) => new linlens.Runner(name));
  linlens.plotlyReady =
    window.Plotly ?? new Promise((go) => document.getElementById("linlens-plotly").addEventListener("load", go));
  const parts = {}; // each draws itself from the state. They come as Gradio builds a tab, when it is first opened
  const rules = document.head.appendChild(el("style"));

  linlens.dispatch = (event) => {
    const before = linlens.state;
    const state = (linlens.state = linlens.next(before, event));
    if (state === before) return;
    if (state.tab !== before.tab) gradio.showTab(state.tab);
    linlens.history.draw(state, before, event);
    draw();
    // Unlike scrollTo, this also moves a page that holds this one in a frame.
    if (derive.here(state) !== derive.here(before) && state.tab !== story)
      document.querySelector(".ll-header")?.scrollIntoView();
    else if (state.tab === story && (state.tab !== before.tab || event.outside)) reachStep();
  };

  linlens.complain = ({ message }) => linlens.dispatch({ type: "complain", message: linlens.sentence(message) });

  // A link or Back may lead to a step of the story. The steps above it have their height once they are drawn.
  async function reachStep() {
    const name = derive.here(linlens.state);
    if (name === Object.keys(sections)[0]) return;
    const drawn = (step) => sections[step].tab !== story || document.querySelector(`#panel-${step} [aria-busy=false]`);
    while (derive.here(linlens.state) === name && !Object.keys(specs).every(drawn)) await linlens.sleep(100);
    await linlens.sleep(50); // for the tab to open
    if (derive.here(linlens.state) === name) document.getElementById(`panel-${name}`).scrollIntoView();
  }

  function draw() {
    const { state } = linlens;
    const away = Object.entries(sections).filter(([name, { tab }]) => tab !== story && state.at[tab] !== name);
    const unused = (name) => without(specs[name].widgets, derive.visible(name, state.panels[name].draft));
    const hidden = Object.keys(specs).flatMap((name) => unused(name).map((control) => `#${name}--${control}`));
    linlens.say(rules, `${[...away.map(([name]) => `#panel-${name}`), ...hidden]} {display: none !important}`);
    if (state.theme) gradio.showTheme(state.theme);
    for (const part of Object.values(parts)) part?.(state);
  }

  async function openFile(input) {
    const [file] = input.files;
    const show = (view) => linlens.dispatch({ type: "opened", panel: view.panel, side: linlens.keepView(view) });
    await linlens.json(`linlens/open?${new URLSearchParams({ name: file.name })}`, file).then(show, linlens.complain);
    input.value = "";
  }

  // The parts that speak to Gradio. The others need only their element.
  const mounts = {
    header(_, { element }) {
      const input = element.querySelector("input[type=file]");
      input.onchange = () => openFile(input);
      if (input.files.length) input.onchange(); // chosen before this script ran
      element.addEventListener("click", ({ target }) => {
        const { action } = target.closest("button")?.dataset ?? {};
        if (action === "open") input.click();
        if (action === "theme") linlens.dispatch({ type: "theme", theme: linlens.isDark() ? "light" : "dark" });
      });
      return (state) => linlens.say(element.querySelector(".ll-error"), state.complaint);
    },

    status(name, component) {
      const [picker, status] = [linlens.picker(name, component.element), linlens.status(name, component.element)];
      gradio.listen(component, (said) => linlens.runners[name].onStatus(said));
      return (state) => {
        status(state);
        if (derive.inSight(state, name)) picker(state);
      };
    },

    board(name, component) {
      const board = linlens.board(name, component.element);
      const [wire, runner] = [linlens.wires[name], linlens.runners[name]];
      if (specs[name].widgets.length) wire.connect(component);
      gradio.listen(component, (view) => runner.onView(view));
      return (state) => {
        const { draft, shown } = state.panels[name];
        runner.follow();
        if (!derive.inSight(state, name)) return;
        wire.fill(draft);
        board(state);
        linlens.say(document.querySelector(`#panel-${name} .ll-reading`), shown?.reading);
      };
    },
  };

  // Nothing is drawn before the address has said what to open.
  let started, due;
  linlens.mount = (part, name, component) => {
    parts[`${part} ${name}`] = mounts[part]?.(name, component) ?? linlens[part](name, component.element);
    due ??= started.then(() => draw((due = null)));
  };

  linlens.start = (version) => {
    gradio.watchTabs((tab) => tab !== linlens.state.tab && linlens.dispatch({ type: "tab", tab }));
    started = linlens.history.start(version).then(() => {
      if (specs[derive.here(linlens.state)]) linlens.fetchAhead(linlens.state, derive.here(linlens.state));
      draw();
    });
  };
})();
