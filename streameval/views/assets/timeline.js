// Metrics, volume and labels over time, zoomed together.

let isZooming = false;

function showTimeline(data, view, choose) {
  const timeline = pick(data.timelines, "step", view.step ?? data.default_step);
  if (!reveal("timeline", timeline?.cards.length)) return;
  setText("timeline-note", `${timeline.note}${TOUCH ? "" : " Drag to zoom; double-click to go back."}`);
  choice("step-choice", "Step", named(data.steps), timeline.step, (step) => choose({ step }));
  drawCards("timeline-cards", timeline.cards, `${view.monitor} ${timeline.step}`, (chart) =>
    chart.on("plotly_relayout", (change) => zoomOthers(chart, change)),
  );
}

async function zoomOthers(source, change) {
  if (isZooming || !Object.keys(change).some((key) => key.startsWith("xaxis."))) return;
  isZooming = true;
  try {
    const others = chartsIn("timeline-cards").filter((chart) => chart !== source && chart.layout);
    await Promise.all(others.map((chart) => Plotly.relayout(chart, { "xaxis.range": [...source.layout.xaxis.range] })));
  } finally {
    isZooming = false;
  }
}
