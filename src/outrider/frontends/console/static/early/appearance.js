// Applies the stored theme and panels before the first paint, so that nothing flashes.
Object.assign(document.documentElement.dataset, JSON.parse(localStorage.getItem("looks") ?? "{}"));
