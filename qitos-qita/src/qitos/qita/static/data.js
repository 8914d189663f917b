// Where data comes from: the server, or an exported file that holds it all.

export const page = JSON.parse(document.getElementById("data").textContent);
export const isExported = "runs" in page;

export function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function api(name, query) {
  const response = await fetch(address(`/api/${name}`, query));
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** Calls `update` every two seconds while the page is visible, until it returns false. */
export function poll(update) {
  setTimeout(async () => {
    try {
      if (!document.hidden && (await update()) === false) return;
      document.body.classList.remove("disconnected");
    } catch (error) {
      console.warn(error);
      document.body.classList.add("disconnected");
    }
    poll(update);
  }, 2000);
}

export function runAddress(id, step) {
  return address(isExported ? "" : "/run", { id }) + (step === undefined ? "" : `#step-${step}`);
}

export function runSource(id) {
  const kept = isExported && page.runs[id];
  return {
    steps: async (first, end) =>
      kept ? kept.steps.filter(({ step }) => step >= first && step < end) : api("steps", { id, first, end }),
    inspection: async (step) => (kept ? kept.inspection : api("inspection", { id, step })),
    chart: async () => (kept ? kept.chart : api("chart", { id })),
    /** Null for an image on another host, which is never fetched. */
    image(name) {
      const url = (kept && page.images[name]) || name;
      if (/^data:image\/(png|jpeg|gif|webp);base64,/.test(url)) return url;
      return !kept && /^[0-9a-f]{64}\.\w+$/.test(name) ? address("/image", { id, name }) : null;
    },
  };
}
