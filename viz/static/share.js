// The export menu of a card.
(() => {
  const { el, button, links } = linlens;

  function save(href, download) {
    el("a", { href, download }).click();
    if (href.startsWith("blob:")) setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  // A figure leaves with the mechanisms that it is drawn with. Unless they were picked, a slide keeps fewer.
  function lines({ view, side }, format) {
    const few = !linlens.state.picked && !side.opened && format !== "csv";
    return view.only && { only: view.only, ...(few && { few: 1 }) };
  }

  // Two downloads have one name only if they are the same: a recording is told by its name, and a run by its contents.
  function fileName({ content, side, view }, format, { style, theme }) {
    const hash = (text) => [...text].reduce((sum, char) => (Math.imul(sum, 31) + char.charCodeAt(0)) >>> 0, 0);
    const picked = view.only && String(view.only) !== String(side.drawn);
    const [whole, data] = [format === "json", ["csv", "json"].includes(format)];
    const mark = (!side.recording || (picked && !whole)) && hash(side.source + (whole ? "" : view.only)).toString(36);
    const looks = data ? [] : [style === "slide" && style, theme === "dark" && theme];
    const parts = ["linlens", side.recording ?? view.panel, !whole && content.name, mark, ...looks];
    return `${[...new Set(parts.filter(Boolean))].join("-")}.${format}`;
  }

  async function download(card, format, style) {
    const [path, file] = [`linlens/export/${card.content.name}.${format}`, fileName(card, format, style)];
    const response = await linlens.postAbout(card.side, path, { ...style, ...lines(card, format) });
    if (!["png", "svg"].includes(format)) return save(URL.createObjectURL(await response.blob()), file);
    const plot = await response.json();
    const { width, height } = plot.layout;
    await linlens.plotlyReady;
    save(await Plotly.toImage(plot, { format, width, height, scale: format === "png" ? 2 : 1 }), file);
  }

  function address({ view, side, content }) {
    const link = links.describe(linlens.state, view.panel, side, content.name);
    if (!link) throw new Error("a link cannot carry an uploaded file; share the JSON or the embed code");
    return location.origin + location.pathname + links.spelled(link);
  }

  function snippet(card, style) {
    const src = new URL(links.embed(card.side, card.content.name, { ...style, ...lines(card) }), location);
    return el("iframe", { src, title: card.content.question, width: 960, height: 540, style: "border: 0" }).outerHTML;
  }

  function menu(card) {
    const message = el("p.ll-menu-message", { role: "status" });
    const text = el("input", { readOnly: true, hidden: true, ariaLabel: "Text to copy" });
    const [slide, dark] = [true, linlens.isDark()].map((checked) => el("input", { type: "checkbox", checked }));
    const style = () => ({ style: slide.checked ? "slide" : "plain", theme: dark.checked ? "dark" : "light" });
    const tell = (words) => (message.textContent = words ?? "");
    const action = (name, work) =>
      button("ll-quiet", name, () => work().then(tell, (error) => tell(linlens.sentence(error.message))));
    const file = (format) => action(format.toUpperCase(), () => download(card, format, style()));
    const copy = (name, value) =>
      action(`Copy ${name}`, async () => {
        Object.assign(text, { value: value(card, style()), hidden: false }).select();
        const refused = await navigator.clipboard?.writeText(text.value).catch(() => true);
        return navigator.clipboard && !refused ? "Copied." : "Copy the text above.";
      });
    const rows = Object.entries({
      Style: [el("label", {}, slide, "Slide, 16:9"), el("label", {}, dark, "Dark")],
      Figure: ["png", "svg", "html"].map(file),
      Data: ["csv", "json"].map(file),
      Share: [copy("link", address), copy("embed code", snippet)],
    }).map(([title, parts]) => el("div.ll-menu-row", {}, el("span", {}, title), ...parts));
    return el("div.ll-menu", {}, ...rows, text, message);
  }

  linlens.addShare = (card) => {
    function onclick() {
      share.querySelector(".ll-menu")?.remove();
      if (!share.open) share.append(menu(card));
    }
    const share = el("details.ll-share.ll-popup", {}, el("summary.ll-quiet", { onclick }, "Export"));
    card.querySelector(".ll-card-head").append(el("span.ll-badge"), share);
    return card;
  };

  document.addEventListener("pointerdown", (event) => {
    for (const popup of document.querySelectorAll(".ll-popup[open]")) popup.open = popup.contains(event.target);
  });

  document.addEventListener("keydown", (event) => {
    const popup = event.key === "Escape" && event.target.closest?.(".ll-popup");
    if (!popup) return;
    popup.open = false;
    popup.querySelector("summary").focus();
  });
})();
