// A token strip and the table of facts are one tab stop each. The arrow keys move inside, and Enter chooses.
document.addEventListener("keydown", (event) => {
  const [strip, cell] = [".strip p", ".facts td"].map((kind) => event.target.closest?.(kind));
  if (!strip && !cell) return;
  const buttons = [...(strip ?? cell.closest("tbody")).querySelectorAll("button")];
  const right = strip?.dir === "rtl" ? -1 : 1;
  const down = cell?.parentElement.querySelectorAll("button").length;
  const at = buttons.indexOf(event.target);
  const moves = { ArrowLeft: at - right, ArrowRight: at + right, ArrowUp: at - down, ArrowDown: at + down };
  const next = buttons[{ ...moves, Home: 0, End: buttons.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
});
