// `SDK=oldest node --import ./use-sdk.js` resolves the shipped modules' imports as a team's
// bundler would, with that one of the two installed SDKs.

import { registerHooks } from "node:module";

registerHooks({ resolve });

function resolve(specifier, context, next) {
  if (!context.parentURL || context.parentURL.includes("/node_modules/")) return next(specifier);
  if (!specifier.startsWith(".")) {
    const name = specifier.replace("@langchain/langgraph-sdk", `sdk-${process.env.SDK}`);
    return next(name, { ...context, parentURL: import.meta.url });
  }
  return { ...next(specifier), format: "module" };
}
