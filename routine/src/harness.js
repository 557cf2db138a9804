// Defines all that a script can reach, and gives the function that starts a run.
(ask, end) => {
  const { parse, stringify, rawJSON } = JSON;
  delete Math.random;
  globalThis.console = Object.fromEntries(["debug", "error", "info", "log", "warn"].map((name) => [name, () => {}]));

  // A number would round an id such as 1234567890514163275, so JSON's large integers are read as BigInts.
  const isLong = (text) => /\d{16}/.test(text);
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  JSON.parse = (text, revive) => {
    if (!isLong(text)) return parse(text, revive);
    return parse(text, function (key, value, context) {
      if (isRounded(value) && /^-?\d+$/.test(context.source)) value = BigInt(context.source);
      return revive ? revive.call(this, key, value, context) : value;
    });
  };
  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };
  const written = (whole) => {
    const text = stringify(whole) ?? "null";
    if (!isLong(text)) return text;
    return stringify(whole, function (key, value) {
      const own = this[key];
      if (typeof own === "bigint" && (own < -(2n ** 63n) || own >= 2n ** 64n)) {
        throw new Error(`${own} does not fit in 64 bits; pass it as a text`);
      }
      if (isRounded(own) && Math.abs(own) < 1e21) {
        throw new Error(`${own} is beyond 2^53, where numbers are rounded; keep it as a BigInt or a text`);
      }
      return value;
    });
  };

  globalThis.call = (tool, args = {}) => {
    const answer = ask(String(tool), written(args));
    if (answer === undefined) throw new Error("the run goes no further for now");
    const { result, error } = JSON.parse(answer);
    if (error === null) return result;
    throw Object.assign(new Error(error), { result });
  };

  const holds = (guard, input) => {
    try {
      return new Function("input", `return (${guard}\n)`)(input);
    } catch {
      return false;
    }
  };
  return async (run, input, guards) => {
    try {
      input = JSON.parse(input);
      const broken = guards.find((guard) => !holds(guard, input));
      if (broken !== undefined) return end("declines", `the guard ${broken} does not hold`);
      end("returns", written(await run(input)));
    } catch (error) {
      const line = error?.name === "Error" ? null : /routine\.js:(\d+)/.exec(error?.stack);
      const why = error?.name === "Error" ? error.message : String(error ?? "out of memory");
      end("fails", why + (line ? ` (line ${line[1]})` : ""));
    }
  };
}
