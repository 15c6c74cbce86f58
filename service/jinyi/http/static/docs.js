SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#reference",
  tryItOutEnabled: true,
  // The default is a validator on swagger.io, which would be told this service's address.
  validatorUrl: null,
});
