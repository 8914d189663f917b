// Keeping a run's page up to date. A run that has ended may be resumed or scored at any time.

import { api, isExported, poll } from "./data.js";
import { loadExpected } from "./trial.js";

/** Updates `run` in place, and calls `changed` whenever it is not as it was. */
export function follow(run, changed) {
  if (isExported) return;
  let isDrawn = true;
  poll(async () => {
    const [before, trial] = [JSON.stringify(run), JSON.stringify(run.trial)];
    Object.assign(run, await api("run", { id: run.id }));
    if (JSON.stringify(run.trial) !== trial) await loadExpected(run);
    isDrawn &&= JSON.stringify(run) === before;
    if (!isDrawn) await changed();
    isDrawn = true;
  });
}
