// Starts the view that the page's data names.

import { boardPage } from "./board.js";
import { isExported, page } from "./data.js";
import { diffPage } from "./diff.js";
import { fill, h, onKeys, toast } from "./dom.js";
import { experimentPage } from "./experiment.js";
import { replayPage } from "./replay.js";
import { runPage } from "./run.js";
import { searchPage } from "./search.js";

const VIEWS = { board: boardPage, run: runPage, replay: replayPage, diff: diffPage, experiment: experimentPage, search: searchPage, error: errorPage };

function errorPage(view, { error }) {
  fill(view, h(".wide", h("p.empty", error), h("p.empty", h("a", { href: "/" }, "Back to the start"))));
}

function setUpTheme() {
  const root = document.documentElement;
  const button = document.getElementById("theme");
  const apply = (theme) => {
    root.dataset.theme = theme;
    fill(button, theme === "dark" ? "Light" : "Dark");
  };
  const flip = () => {
    apply(root.dataset.theme === "dark" ? "light" : "dark");
    if (!isExported) localStorage.setItem("qita-theme", root.dataset.theme);
  };
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  apply((!isExported && localStorage.getItem("qita-theme")) || preferred);
  button.addEventListener("click", flip);
  onKeys({ t: flip });
}

function exportedRun() {
  const id = new URLSearchParams(location.search).get("id");
  return page.runs[Object.hasOwn(page.runs, id) ? id : "."].header;
}

addEventListener("unhandledrejection", (event) => toast(event.reason?.message ?? "Something went wrong."));
setUpTheme();
if (!isExported) document.getElementById("home").href = "/";
VIEWS[page.view](document.getElementById("view"), isExported ? exportedRun() : page.data);
