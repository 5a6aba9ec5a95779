export const byId = (id) => document.getElementById(id);

// Writing the same text again would undo a selection, and make a screen reader repeat it.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function showText(element, text) {
  setText(element, text);
  element.hidden = !text;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// Gives `holder` one copy of a template for each item, and keeps the copies that it has.
export function showEach(holder, template, items, show) {
  while (holder.children.length > items.length) holder.lastElementChild.remove();
  while (holder.children.length < items.length) holder.append(byId(template).content.cloneNode(true));
  items.forEach((item, index) => show(holder.children[index], item));
}

// Builds the children of `holder` anew, but only when the items have changed.
export function rebuild(holder, items, build) {
  const key = JSON.stringify(items);
  if (holder.dataset.holds === key) return;
  holder.dataset.holds = key;
  holder.replaceChildren(...items.map(build));
}
