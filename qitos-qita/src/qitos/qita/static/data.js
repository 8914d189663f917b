// Where data comes from: the server, or an exported file that holds it all.

/** A whole number that is too large for JavaScript is kept as it was written. */
function parseExactly(text) {
  const exact = (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? JSON.rawJSON(context.source) : value);
  return JSON.parse(text, /[:,[]-?\d{16,}[,\]}]/.test(text) ? exact : undefined);
}

export const page = parseExactly(document.getElementById("data").textContent);
export const isExported = "runs" in page;

export function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

export function setQuery(changes, hash = location.hash) {
  history.replaceState(null, "", address(location.pathname, { ...currentQuery(), ...changes }) + hash);
}

export async function api(name, query) {
  const response = await fetch(address(`/api/${name}`, query));
  const body = parseExactly(await response.text());
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** Calls `update` every two seconds while the page is visible. */
export function poll(update) {
  const crumbs = document.getElementById("crumbs");
  setTimeout(async () => {
    try {
      if (!document.hidden) await update();
      delete crumbs.dataset.problem;
    } catch (error) {
      console.warn(error);
      crumbs.dataset.problem = error instanceof TypeError ? "the server does not answer." : error.message;
    }
    poll(update);
  }, 2000);
}

export function runAddress(id, step, more) {
  return address(isExported ? "" : "/run", { id, ...more }) + (step === undefined ? "" : `#step-${step}`);
}

export function runSource(id) {
  const kept = isExported && page.runs[id];
  return {
    steps: async (first, end) =>
      kept ? kept.steps.filter(({ step }) => step >= first && step < end) : api("steps", { id, first, end }),
    inspection: async (step) => (kept ? kept.inspection : api("inspection", { id, step })),
    chart: async () => (kept ? kept.chart : api("chart", { id })),
    hits: async (q) => (kept ? null : api("hits", { id, q })),
    /** Null for an image on another host, which is never fetched. */
    image(name) {
      const url = (kept && page.images[name]) || name;
      if (/^data:image\/(png|jpeg|gif|webp);base64,/.test(url)) return url;
      return !kept && /^[0-9a-f]{64}\.\w+$/.test(name) ? address("/image", { id, name }) : null;
    },
  };
}
