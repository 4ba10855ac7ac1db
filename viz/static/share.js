// The export menu of a card. The browser holds the result and sends it with each request.
(() => {
  const { el, links } = linlens;

  async function answer(path, options) {
    const response = await fetch(path, options).catch(() => {
      throw new Error("the server cannot be reached");
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  function save(href, name) {
    Object.assign(el("a"), { href, download: name }).click();
    if (href.startsWith("blob:")) setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  const root = () => location.origin + location.pathname.replace(/[^/]*$/, "");

  // A figure leaves with the mechanisms that it is drawn with. Unless they were picked, a slide keeps fewer.
  function lines({ view, side }) {
    const unasked = !linlens.state.picked && !side.whole && !side.opened && view.only;
    return { ...(view.only && { only: view.only }), ...(unasked && { few: 1 }) };
  }

  // Two downloads have one name only if they are the same: a recording is told by its name, and a run by its contents.
  function fileName({ content, side, view }, format, { style, theme }) {
    const hash = (text) => [...text].reduce((sum, char) => (Math.imul(sum, 31) + char.charCodeAt(0)) >>> 0, 0);
    const picked = view.only && String(view.only) !== String(side.drawn);
    const [whole, data] = [format === "json", ["csv", "json"].includes(format)];
    const mark = (!side.recording || (picked && !whole)) && hash(view.result + (whole ? "" : view.only)).toString(36);
    const looks = data ? [] : [style === "slide" && style, theme === "dark" && theme];
    const parts = ["linlens", side.recording ?? view.panel, !whole && content.name, mark, ...looks];
    return `${[...new Set(parts.filter(Boolean))].join("-")}.${format}`;
  }

  async function download(card, format, style) {
    const { name } = card.content;
    const picture = { png: "image", svg: "vector" }[format];
    const { few, ...whole } = { ...style, ...lines(card) };
    const query = new URLSearchParams({ ...whole, ...(few && format !== "csv" && { few }) });
    const response = await answer(`linlens/export/${name}.${picture ?? format}?${query}`, {
      method: "POST",
      body: card.view.result,
    });
    const file = fileName(card, format, style);
    if (!picture) return save(URL.createObjectURL(await response.blob()), file);
    const plot = await response.json();
    const { width, height } = plot.layout;
    await linlens.plotlyReady;
    save(await Plotly.toImage(plot, { format, width, height, scale: format === "png" ? 2 : 1 }), file);
  }

  function menu(panel, card) {
    const body = el("div", "ll-menu");
    const message = el("p", "ll-menu-message");
    message.setAttribute("role", "status");
    const text = Object.assign(el("input"), { readOnly: true, hidden: true, ariaLabel: "Text to copy" });
    const row = (title, ...children) => {
      const line = body.appendChild(el("div", "ll-menu-row"));
      line.append(el("span", "", title), ...children);
    };
    const toggle = (name, checked) => {
      const label = el("label", "", name);
      label.prepend(Object.assign(el("input"), { type: "checkbox", checked }));
      return label;
    };
    const [slide, dark] = [toggle("Slide, 16:9", true), toggle("Dark", linlens.isDark())];
    const style = () => ({
      style: slide.firstChild.checked ? "slide" : "plain",
      theme: dark.firstChild.checked ? "dark" : "light",
    });
    const action = (name, work) => {
      const button = Object.assign(el("button", "ll-quiet", name), { type: "button" });
      button.onclick = () => {
        message.textContent = "";
        work().catch((error) => (message.textContent = linlens.sentence(error.message)));
      };
      return button;
    };
    const file = (format) => action(format.toUpperCase(), () => download(card, format, style()));
    async function copy(value) {
      if (!value) throw new Error("a link cannot carry an uploaded file; share the JSON or the embed code");
      Object.assign(text, { value, hidden: false }).select();
      const copied = await navigator.clipboard?.writeText(value).then(
        () => true,
        () => false,
      );
      message.textContent = copied ? "Copied." : "Copy the text above.";
    }
    function snippet() {
      const frame = el("iframe");
      const src = root() + links.embed(card.side, card.view.result, card.content.name, { ...style(), ...lines(card) });
      Object.assign(frame, { src, title: card.content.question, width: 960, height: 540 });
      frame.setAttribute("style", "border: 0");
      return frame.outerHTML;
    }
    function address() {
      const link = links.link(linlens.state, panel, card.side, card.content.name);
      return link && location.origin + location.pathname + link;
    }
    row("Style", slide, dark);
    row("Figure", ...["png", "svg", "html"].map(file));
    row("Data", ...["csv", "json"].map(file));
    row(
      "Share",
      action("Copy link", () => copy(address())),
      action("Copy embed code", () => copy(snippet())),
    );
    body.append(text, message);
    return body;
  }

  function addShare(panel, card) {
    const share = el("details", "ll-share ll-popup");
    const summary = share.appendChild(el("summary", "ll-quiet", "Export"));
    summary.onclick = () => {
      share.querySelector(".ll-menu")?.remove();
      if (!share.open) share.append(menu(panel, card));
    };
    card.querySelector(".ll-card-head").append(el("span", "ll-badge"), share);
  }

  document.addEventListener("pointerdown", (event) => {
    for (const popup of document.querySelectorAll(".ll-popup[open]")) popup.open = popup.contains(event.target);
  });

  document.addEventListener("keydown", (event) => {
    const popup = event.key === "Escape" && event.target.closest?.(".ll-popup");
    if (!popup) return;
    popup.open = false;
    popup.querySelector("summary").focus();
  });

  Object.assign(linlens, { answer, addShare });
})();
