"use strict";

const root = document.getElementById("rest");
SwaggerUIBundle({
  domNode: root,
  url: root.dataset.schema,
  validatorUrl: null,
  docExpansion: "none",
  defaultModelsExpandDepth: 0,
  deepLinking: true,
  requestInterceptor: (request) => {
    Object.assign(request.headers, tenantHeader(), { "X-CSRFToken": root.dataset.csrf });
    return request;
  },
});

// Swagger UI has a dark theme of its own, under another class name.
const html = document.documentElement;
const follow = () => {
  if (html.classList.contains("dark") !== html.classList.contains("dark-mode")) html.classList.toggle("dark-mode");
};
new MutationObserver(follow).observe(html, { attributeFilter: ["class"] });
follow();
