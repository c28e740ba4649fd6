// The tabs under the timeline. A tab's content is made each time it is shown.

import { button, fill, make } from "./dom.js";

/** @typedef {{ title: string, count?: string, content: () => HTMLElement }} Tab */

export class Drawer {
  constructor() {
    this.strip = make("nav", "tabs");
    this.body = make("div", "content");
    this.element = make("div", "drawer", this.strip, this.body);
    /** @type {Tab[]} */
    this.tabs = [];
    this.current = "";
    this.strip.setAttribute("role", "tablist");
    this.strip.addEventListener(
      "pointerdown",
      (event) => event.target === this.strip && this.resize(event)
    );
  }

  /**
   * The content on show stays, unless its tab has gone.
   * @param {Tab[]} tabs
   */
  setTabs(tabs) {
    this.tabs = tabs;
    if (tabs.some(({ title }) => title === this.current)) this.drawStrip();
    else this.show(tabs[0].title);
  }

  drawStrip() {
    const buttons = this.tabs.map(({ title, count }) => {
      const open = () => {
        this.element.classList.remove("shut");
        this.show(title);
      };
      const tab = button("", open, title, count && make("span", "count", count));
      tab.setAttribute("role", "tab");
      tab.setAttribute("aria-selected", String(title === this.current));
      return tab;
    });
    fill(this.strip, ...buttons);
  }

  /** @param {string} title */
  show(title) {
    const tab = this.tabs.find((known) => known.title === title);
    if (!tab) return;
    const scroll = title === this.current ? this.body.scrollTop : 0;
    this.current = title;
    this.drawStrip();
    fill(this.body, tab.content());
    this.body.scrollTop = scroll;
  }

  toggle() {
    this.element.classList.toggle("shut");
  }

  /** @param {PointerEvent} down */
  resize(down) {
    const { strip, element } = this;
    const height = element.offsetHeight;
    strip.setPointerCapture(down.pointerId);
    strip.onpointermove = (move) => {
      element.classList.remove("shut");
      element.style.flex = `0 0 ${height + down.clientY - move.clientY}px`;
    };
    strip.onlostpointercapture = () => (strip.onpointermove = null);
  }
}
