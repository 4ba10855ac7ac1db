// Requests to ui/routes.py.
(() => {
  async function post(path, body) {
    const response = await fetch(path, { method: "POST", body }).catch(() => {
      throw new Error("the server cannot be reached");
    });
    if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
    return response;
  }

  // A result is named, and sent only to a server that does not have it.
  function postAbout({ source, packed }, path, query) {
    const address = `${path}?${new URLSearchParams({ ...query, result: source })}`;
    return post(address).catch((error) => (error.status === 404 ? post(address, packed) : Promise.reject(error)));
  }

  const json = async (path, body) => (await post(path, body)).json();
  Object.assign(linlens, { json, postAbout });
})();
