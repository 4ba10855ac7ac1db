// The page: the header, the picker, and the way to the panel that a link or a saved result names.
(() => {
  linlens.picked = [];
  linlens.panels = {};
  linlens.plotlyReady = new Promise((onload) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "linlens/plotly.js", onload }));
  });

  const panel = (name) => (linlens.panels[name] ??= new linlens.Panel(name));
  const complain = (message) => (document.querySelector(".ll-header .ll-error").textContent = message && linlens.sentence(message));

  // Gradio builds a tab when it is first opened.
  async function reach(name) {
    const find = () => [...document.querySelectorAll("[role=tab]")].find((tab) => tab.textContent.trim() === linlens.specs[name].tab);
    // A click that comes while the page is still starting is lost, so it is repeated until the tab opens.
    do {
      find()?.click();
      await new Promise((resolve) => setTimeout(resolve, 50));
    } while (find()?.ariaSelected !== "true");
    await panel(name).ready();
    document.getElementById(`panel-${name}`).scrollIntoView({ block: "start" });
    return panel(name);
  }

  async function followLink() {
    const link = linlens.readLink();
    if (!link) return;
    if (!Object.hasOwn(linlens.specs, link.panel)) return complain(`this link names a panel that the page does not have`);
    const target = await reach(link.panel);
    target.goal = link.figure;
    if (link.recording) return target.load(link.recording);
    if (!Object.keys(link.options).length) return;
    const { mechanisms } = link.options;
    if (target.spec.picks && mechanisms && mechanisms !== String(target.spec.mechanisms)) {
      pick((target.picked = mechanisms.split(",")));
    }
    target.run({ options: link.options });
  }

  async function openFile(file) {
    complain("");
    try {
      const path = `linlens/open?${new URLSearchParams({ name: file.name })}`;
      const view = await (await linlens.answer(path, { method: "POST", body: file })).json();
      await (await reach(view.panel)).open(view);
    } catch (error) {
      complain(error.message);
    }
  }

  let timer;
  function pick(names) {
    linlens.picked = names;
    for (const chip of document.querySelectorAll(".ll-picker .ll-chip")) {
      chip.ariaPressed = chip.dataset.mechanism ? names.includes(chip.dataset.mechanism) : !names.length;
    }
    clearTimeout(timer);
    timer = setTimeout(() => Object.values(linlens.panels).forEach((each) => each.followPicker()), 400);
  }

  // The first pick keeps softmax, the baseline of every figure; it can then be unpicked.
  function toggle(name) {
    const now = linlens.picked.length ? linlens.picked : name === "softmax" ? [] : ["softmax"];
    pick(!name ? [] : now.includes(name) ? now.filter((each) => each !== name) : [...now, name]);
  }

  function header(_, { element }) {
    const input = element.querySelector("input[type=file]");
    input.onchange = () => openFile(input.files[0]).finally(() => (input.value = ""));
    if (input.files.length) input.onchange(); // chosen before this script ran
    element.addEventListener("click", ({ target }) => {
      const { action, mechanism } = target.closest("button")?.dataset ?? {};
      if (action === "open") input.click();
      if (action === "theme") document.body.classList.toggle("dark");
      if (mechanism !== undefined) toggle(mechanism);
    });
    addEventListener("hashchange", followLink);
    followLink();
  }

  linlens.mount = {
    header,
    status: (name, parts) => panel(name).mountStatus(parts),
    board: (name, parts) => panel(name).mountBoard(parts),
  };
})();
