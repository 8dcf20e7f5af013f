// The review's comments on lines. They are kept in this tab as they are typed, until they have reached the agent.

import { act } from "./actions.js";
import { all, announceChange, one } from "./dom.js";

export class Comments {
  #forms = new Map();

  constructor(view) {
    this.view = view;
    this.storageKey = `comments ${view.dataset.api}`;
    this.list = JSON.parse(sessionStorage.getItem(this.storageKey) ?? "[]");
    this.button = one(".send", view);
    this.button.onclick = () => this.send();
    view.addEventListener("click", ({ target }) => {
      if (target.matches("[data-old], [data-new]")) this.begin(target);
    });
    // Each moves to its line when that is drawn, so one whose line has gone can still be read and deleted.
    one(".unplaced-comments", view).append(...this.list.map((comment) => this.formFor(comment)));
    this.save();
  }

  get written() {
    return this.list.filter(({ text }) => text.trim());
  }

  /** Put each comment under its line, if that is in this block of rows and still has the same text. */
  show(block) {
    const { path } = block.closest(".file").dataset;
    for (const comment of this.list.filter((comment) => comment.path === path)) {
      const lineButton = one(`[data-${comment.side}="${comment.line}"]`, block);
      if (lineButton && codeOf(lineButton) === comment.code) rowOf(lineButton).after(this.formFor(comment));
    }
  }

  begin(lineButton) {
    const side = lineButton.dataset.new ? "new" : "old";
    const { path } = lineButton.closest(".file").dataset;
    const position = { path, side, line: Number(lineButton.dataset[side]), code: codeOf(lineButton) };
    const isHere = (comment) => Object.keys(position).every((name) => comment[name] === position[name]);
    let comment = this.list.find(isHere);
    if (!comment) {
      comment = { ...position, text: "" };
      this.list.push(comment);
    }
    rowOf(lineButton).after(this.formFor(comment));
    one("textarea", this.formFor(comment)).focus();
  }

  formFor(comment) {
    if (this.#forms.has(comment)) return this.#forms.get(comment);
    const form = one("template.comment", this.view).content.firstElementChild.cloneNode(true);
    const field = one("textarea", form);
    const leave = () => {
      const lineButton = all("button", form.previousElementSibling ?? form).at(-1);
      if (!comment.text.trim()) {
        this.list = this.list.filter((other) => other !== comment);
        form.remove();
      }
      lineButton?.focus();
      this.save();
    };
    one("p", form).textContent = `${comment.path}, ${comment.side === "old" ? "removed " : ""}line ${comment.line}`;
    field.value = comment.text;
    field.oninput = () => {
      comment.text = field.value;
      this.save();
    };
    field.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      leave();
    });
    form.onsubmit = leave;
    one(".remove", form).onclick = () => {
      comment.text = "";
      leave();
    };
    this.#forms.set(comment, form);
    return form;
  }

  save() {
    const { length } = this.written;
    sessionStorage.setItem(this.storageKey, JSON.stringify(this.written));
    this.button.hidden = !length;
    this.button.textContent = `Send ${length} comment${length === 1 ? "" : "s"}`;
    announceChange();
  }

  async send() {
    if (await act(this.button, `${this.view.dataset.api}/comments`, { comments: this.written })) {
      sessionStorage.removeItem(this.storageKey);
    }
  }
}

const rowOf = (lineButton) => lineButton.closest(".one, .pair");
const codeOf = (lineButton) => one("code", lineButton.parentElement).textContent;
