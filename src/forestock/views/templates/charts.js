// One chart at a time, so that the page stays alive while they are drawn.
async function draw(within) {
  if (within.querySelector(".chart") && !window.Plotly) await fetchPlotly();  // a report has it inline
  const config = {displayModeBar: false, showSendToCloud: false, responsive: true};
  for (const place of within.querySelectorAll(".chart")) {
    if (place.dataset.isTaken) continue;  // a part of the page that came meanwhile draws its own
    place.dataset.isTaken = "yes";
    const figure = JSON.parse(place.firstElementChild.textContent);
    await Plotly.newPlot(place, figure.data, figure.layout, config);
    await new Promise(resolve => setTimeout(resolve));
  }
}
draw(document).then(() => { document.body.dataset.drawn = "yes"; });
