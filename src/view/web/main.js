// Starts the page that the embedded data asks for.

import { button, make } from "./dom.js";
import { showReport } from "./report.js";
import { Viewer } from "./viewer.js";
import { showWindow } from "./window.js";

const failure = make("div", "failure");
failure.setAttribute("role", "alert");

addEventListener("unhandledrejection", (event) => {
  if (event.reason.name === "AbortError") {
    event.preventDefault();
    return;
  }
  failure.replaceChildren(
    make("span", "", event.reason.message),
    button("round", () => failure.remove(), "×")
  );
  document.body.append(failure);
});

/** @type {PageData} */
const data = JSON.parse(/** @type {HTMLScriptElement} */ (document.getElementById("data")).text);
if (data.kind === "viewer") new Viewer().followOutline();
else if (data.kind === "report") showReport(data);
else showWindow(data);
