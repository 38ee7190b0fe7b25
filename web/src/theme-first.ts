// Runs before anything is drawn, so that the other theme never flashes.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
