# 1.1.0 no longer ships this either. It stays for as long as somebody has a Memo.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: memos.platform.examples.opwright.dev}
spec:
  group: platform.examples.opwright.dev
  names: {kind: Memo, plural: memos}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {text: {type: string}}}
