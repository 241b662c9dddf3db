const byId = (id) => document.getElementById(id);

const enlarged = byId("enlarged");
document.querySelector("main").addEventListener("click", (event) => {
  const clicked = event.target.closest(".picture");
  if (!clicked) return;
  const copy = (clicked.closest("article") ?? clicked.closest("figure")).cloneNode(true);
  for (const button of copy.querySelectorAll("button")) button.inert = true;
  enlarged.lastElementChild.replaceChildren(copy);
  enlarged.showModal();
});

function setUpGallery(gallery) {
  const PAGE = 24;
  const controls = [...byId("controls").querySelectorAll("input, select")];
  const cards = [...gallery.children];
  const others = JSON.parse(byId("others").textContent);
  const plain = (text) => text.normalize("NFC").toLowerCase();

  function withoutPictures([name, line]) {
    const card = document.createElement("article");
    card.append(Object.assign(document.createElement("b"), { textContent: name }), `: ${line}`);
    return card;
  }

  function show(choice) {
    const named = (name) => plain(name).includes(plain(choice.find.trim()));
    const rank = (card) => Number(card.dataset[choice.order] ?? -1);
    const pictured = cards
      .filter(({ dataset }) => named(dataset.name) && [dataset.class, ""].includes(choice.class))
      .filter(({ dataset }) => !choice.misclassified || "misclassified" in dataset)
      .sort((one, other) => rank(other) - rank(one));
    const searchesAll = choice.find.trim() && !choice.class && !choice.misclassified;
    const unpictured = searchesAll ? others.filter(([name]) => named(name)) : [];
    const room = Math.max(0, choice.most - pictured.length);
    gallery.replaceChildren(...pictured.slice(0, choice.most), ...unpictured.slice(0, room).map(withoutPictures));
    const total = pictured.length + unpictured.length;
    byId("count").value = `Showing ${gallery.children.length} of ${total} images.`;
    byId("more").hidden = total <= choice.most;
  }

  const property = (control) => (control.type === "checkbox" ? "checked" : "value");

  const chosen = (most) => ({ most, ...Object.fromEntries(controls.map((each) => [each.id, each[property(each)]])) });

  // The history keeps the choice, so that the menus and the gallery come back together after Back.
  function choose(most) {
    show(chosen(most));
    history.replaceState(chosen(most), "");
  }

  function restore() {
    if (history.state) for (const each of controls) each[property(each)] = history.state[each.id] ?? "";
    show(chosen(history.state?.most ?? PAGE));
  }

  byId("controls").oninput = () => choose(PAGE);
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("more").onclick = () => {
    const shown = gallery.children.length;
    choose(shown + PAGE);
    gallery.children[shown].querySelector("button")?.focus();
  };
  window.onpageshow = window.onpopstate = restore;
  restore();
}

if (byId("gallery")) setUpGallery(byId("gallery"));
