// The client library. The service serves it beside the console, under its path in the repository.

export * from "../clients/javascript/src/index.js";
