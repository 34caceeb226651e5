apiVersion: v2
name: schema-gatekeeper
description: Judges schema changes in CDC streams, and pauses the consumers that they would break.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, debezium, cdc, schema-registry]
