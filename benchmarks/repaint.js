// Asks the Sharpness panel for a change, as a click does, and times the heatmaps and then all of the plots.
async (change) => {
  const panel = linlens.panels.weights;
  const plot = document.querySelector('#panel-weights [data-figure="weights"] .ll-plot');
  const start = performance.now();
  const painted = () => new Promise(requestAnimationFrame).then(() => (performance.now() - start) / 1000);
  panel.change(panel.view, { set: change });
  const heatmaps = await new Promise((resolve) => plot.once("plotly_afterplot", resolve)).then(painted);
  while (!panel.idle) await new Promise((resolve) => setTimeout(resolve, 10));
  const all = await painted();
  // The view travels as a string within Gradio's own JSON.
  return { heatmaps, all, bytes: new Blob([JSON.stringify(JSON.stringify(panel.view))]).size };
}
