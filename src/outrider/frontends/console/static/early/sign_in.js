// Keeps the key in storage, which belongs to one port, unlike a cookie.
// Replacing the address takes the token out of the back button.
localStorage.setItem("key", document.currentScript.dataset.key);
location.replace(`/${location.hash}`);
