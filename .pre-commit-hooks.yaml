- id: gatekeeper-check
  name: gatekeeper check
  description: Judges each staged migration on top of the earlier ones in its directory.
  entry: gatekeeper check --changed
  language: python
  files: (^|/)migrat[^/]*/.*\.sql$
  require_serial: true
