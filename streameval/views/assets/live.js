// Keeps the live page's data fresh. If the service wants a token, the browser asks for it.

const SHORTEST_PAUSE = 2000;
// A slow answer is followed by a pause this many times as long, so that viewers cannot hog the service.
const REST = 4;
const PATIENCE = 120000;

async function request(path) {
  // Relative to the page, but without any password typed into its address, which fetch refuses.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE) });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `status ${response.status}`);
}

function showConnection(problem) {
  reveal("connection", true);
  byId("connection").className = problem ? "lost" : "";
  setText("connection", problem ? "Not updating" : "Live");
  if (reveal("problem", problem)) setText("problem", problem);
}

async function fetchPage(view) {
  const monitors = (await request("v1/monitors")).map((monitor) => monitor.name);
  if (!monitors.length) throw new Error("it has no monitors");
  const title = monitors.includes(view.monitor) ? view.monitor : monitors[0];
  const query = new URLSearchParams(["step", "period"].filter((key) => view[key]).map((key) => [key, view[key]]));
  return { ...(await request(`v1/monitors/${encodeURIComponent(title)}/page?${query}`)), title, monitors };
}

/** Calls `show` with fresh data, again and again. Returns a function that fetches at once. */
function poll(view, show) {
  let timer;
  let latest = 0;
  async function refresh() {
    clearTimeout(timer);
    const turn = ++latest;
    const began = performance.now();
    const outcome = await fetchPage(view).catch((error) => error);
    if (turn !== latest) return;
    const pause = Math.min(Math.max(SHORTEST_PAUSE, REST * (performance.now() - began)), PATIENCE);
    timer = setTimeout(() => document.hidden || refresh(), pause);
    if (outcome instanceof Error) {
      showConnection(`No news from the service (${outcome.message}). What is shown may be out of date.`);
    } else {
      showConnection(null);
      show(outcome);
    }
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
