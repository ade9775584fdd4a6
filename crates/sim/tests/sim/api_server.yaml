# Calls that are played on both API servers; api_server.rs describes the fields. A tilde stands for the slices of `ml`.

# Create: defaults, pruning, validation, and no status from the caller.
- {call: POST ~, code: 404, body: &a {apiVersion: slicekeeper.dev/v1alpha1, kind: TpuSlice, metadata: {name: a, labels: {team: x}}, spec: &spec {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {spot: {}}}}}
- {call: POST /api/v1/namespaces, code: 201, body: {metadata: {name: ml}}, fields: [metadata.labels, status]}
- {call: "GET ~?limit=9", code: 200, keep: empty}
- {call: POST ~, code: 201, body: *a, keep: first}
- {call: POST ~, code: 409, body: *a}
- call: POST ~
  code: 201
  body:
    apiVersion: slicekeeper.dev/v1alpha1
    kind: TpuSlice
    metadata: {name: b, labels: {team: z}, finalizers: [example.com/one], annotations: {}}
    spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {spot: {}}, unknown: 1, priority: null}
    status: {replicas: 7}
- {call: POST ~, code: 422, body: {apiVersion: slicekeeper.dev/v1alpha1, kind: TpuSlice, metadata: {name: c}, spec: {zone: us-east5-b}}}
- {call: "APPLY ~/c?fieldManager=m", code: 201, body: {apiVersion: slicekeeper.dev/v1alpha1, kind: TpuSlice, metadata: {name: c}, spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {onDemand: {}}, priority: 3}}}
- {call: "APPLY ~/c?fieldManager=m", code: 200, body: {apiVersion: slicekeeper.dev/v1alpha1, kind: TpuSlice, metadata: {name: c}, spec: *spec}}
- {call: GET ~/a, code: 200}
- {call: GET ~/a, code: 200, metadataOnly: true}
- {call: GET ~/missing, code: 404}

# Lists.
- {call: "GET ~?labelSelector=team%3Dx", code: 200}
- {call: "GET ~?labelSelector=team!%3Dx", code: 200}
- {call: "GET ~?labelSelector=team", code: 200, metadataOnly: true}
- {call: "GET ~?labelSelector=!team", code: 200}
- {call: "GET ~?labelSelector=team+in+(x,z),team+notin+(x)", code: 200}
- {call: "GET ~?fieldSelector=metadata.name%3Db", code: 200}
- {call: "GET ~?fieldSelector=spec.zone%3Db", code: 400}
- {call: "GET /apis/slicekeeper.dev/v1alpha1/tpuslices?limit=2", code: 200, keep: page}
- {call: DELETE ~/c, code: 200}
- {call: "GET /apis/slicekeeper.dev/v1alpha1/tpuslices?limit=2&continue=${page.metadata.continue}", code: 200}

# Updates: generation, the status subresource, conflicts, and writes that change nothing.
- {call: MERGE ~/a, code: 200, body: {spec: {replicas: 2}, status: {replicas: 9}}}
- {call: MERGE ~/a, code: 200, body: {spec: {replicas: 2}}}
- {call: MERGE ~/a, code: 200, body: {spec: {replicas: null}}}
- {call: MERGE ~/a, code: 200, body: {metadata: {annotations: {note: hello}}}, metadataOnly: true}
- {call: MERGE ~/a, code: 422, body: {metadata: {annotations: {note: "${large}"}}}}
- {call: MERGE ~/a, code: 422, body: {spec: {resourceName: other}}}
- {call: MERGE ~/a, code: 409, body: {metadata: {resourceVersion: "${first.metadata.resourceVersion}", labels: {a: b}}}}
- {call: MERGE ~/a, code: 422, body: {metadata: {uid: 00000000-0000-0000-0000-000000000000}}}
- {call: MERGE ~/missing, code: 404, body: {}}
- {call: STRATEGIC ~/a, code: 415, body: {}}
- {call: MERGE ~/a/status, code: 200, body: {metadata: {labels: {a: b}}, spec: {replicas: 5}, status: {replicas: 1, unknown: 1}}, keep: seen}
- call: JSON ~/a/status
  code: 200
  body: &report [{op: replace, path: /metadata/resourceVersion, value: "${seen.metadata.resourceVersion}"}, {op: add, path: /status, value: {readyReplicas: 1}}]
- {call: JSON ~/a/status, code: 409, body: *report}
- {call: JSON ~/a/status, code: 200, body: [{op: remove, path: /status}], keep: seen}
- {call: JSON ~/a, code: 422, body: [{op: test, path: /spec/zone, value: elsewhere}]}
- {call: PUT ~/a, code: 422, body: *a}
- {call: PUT ~/a, code: 200, body: &put {apiVersion: slicekeeper.dev/v1alpha1, kind: TpuSlice, metadata: {name: a, resourceVersion: "${seen.metadata.resourceVersion}"}, spec: *spec}}
- {call: PUT ~/a, code: 409, body: *put}

# Deletes and finalizers.
- {call: DELETE ~/b, code: 409, body: {preconditions: {uid: "${first.metadata.uid}"}}}
- {call: DELETE ~/b, code: 200}
- {call: DELETE ~/b, code: 200}
- {call: MERGE ~/b, code: 422, body: {metadata: {finalizers: [example.com/one, example.com/two]}}}
- {call: MERGE ~/b/status, code: 200, body: {status: {replicas: 0}}}
- {call: MERGE ~/b, code: 200, body: {metadata: {finalizers: []}}}
- {call: GET ~/b, code: 404}
- {call: DELETE ~/b, code: 404}

# Watches: all of the above, as one sees it that selects on a label, and from the present.
- {call: "GET ~?watch=true&timeoutSeconds=2&resourceVersion=${empty.metadata.resourceVersion}", code: 200}
- {call: "GET ~?watch=true&timeoutSeconds=2&resourceVersion=${empty.metadata.resourceVersion}&labelSelector=team%3Dx", code: 200, metadataOnly: true}
- {call: "GET ~?watch=true&timeoutSeconds=2&resourceVersion=0", code: 200}

# The built-in resources.
- {call: "APPLY /api/v1/namespaces/ml/configmaps/m?fieldManager=m", code: 201, body: {apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: b, c: d}}}
- {call: "APPLY /api/v1/namespaces/ml/configmaps/m?fieldManager=m", code: 200, body: {apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: e}}}
- {call: POST /api/v1/namespaces/ml/secrets, code: 201, body: {metadata: {name: s}, type: Opaque, data: {a: Yg==}}}
- {call: POST /apis/coordination.k8s.io/v1/namespaces/ml/leases, code: 201, body: {metadata: {name: l}, spec: {holderIdentity: me}}}
- {call: POST /api/v1/namespaces/ml/events, code: 201, body: {metadata: {generateName: e-}, involvedObject: {kind: Pod, namespace: ml, name: p}, reason: Why}, fields: [reason]}
- {call: "GET /api/v1/namespaces/ml/events?fieldSelector=reason%3DWhy,involvedObject.kind%3DPod", code: 200, fields: [reason]}
- call: POST /apis/events.k8s.io/v1/namespaces/ml/events
  code: 201
  body: &event
    metadata: {generateName: e-}
    regarding: {kind: Pod, namespace: ml, name: p}
    eventTime: "2030-01-01T00:00:00.000000Z"
    type: Warning
    action: Reconcile
    reason: Recorded
    note: why
    reportingController: me
    reportingInstance: me
  fields: [regarding, note, eventTime]
- {call: POST /apis/events.k8s.io/v1/namespaces/ml/events, code: 422, body: {<<: *event, note: "${large}"}}
- {call: POST /apis/events.k8s.io/v1/namespaces/ml/events, code: 422, body: {<<: *event, action: ""}}
- {call: "GET /api/v1/namespaces/ml/events?fieldSelector=reason%3DRecorded", code: 200, fields: [involvedObject, message, reportingComponent, eventTime]}
- {call: POST /api/v1/nodes, code: 201, body: {metadata: {name: one}, status: {allocatable: {pods: "0"}}}, fields: [spec.taints, status.allocatable]}
- call: POST /api/v1/namespaces/ml/pods
  code: 201
  body:
    metadata: {name: p}
    spec:
      schedulerName: none
      tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}, {key: node.kubernetes.io/unreachable, operator: Exists}]
      containers: [{name: main, image: none, resources: {limits: {google.com/tpu: "4"}}}]
  fields: &pod [metadata.name, metadata.deletionGracePeriodSeconds, spec.nodeName, spec.tolerations, status.phase]
- {call: "GET /api/v1/namespaces/ml/pods?fieldSelector=status.phase%3DPending,spec.nodeName%3D", code: 200, fields: *pod}
- {call: POST /api/v1/namespaces/ml/pods/p/binding, code: 201, body: {metadata: {name: p}, target: {name: one}}}
- {call: STRATEGIC /api/v1/namespaces/ml/pods/p/status, code: 200, body: {status: {phase: Running}}, fields: *pod}
- {call: "GET /api/v1/namespaces/ml/pods?fieldSelector=spec.nodeName%3Done,status.phase!%3DFailed", code: 200, fields: *pod}
- {call: DELETE /api/v1/namespaces/ml/pods/p, code: 200, fields: *pod}
- {call: GET /api/v1/namespaces/ml/pods/p, code: 200, fields: *pod}
- {call: DELETE /api/v1/namespaces/ml/pods/p, code: 200, body: {gracePeriodSeconds: 0}, fields: [metadata.name]}
- {call: GET /api/v1/namespaces/ml/pods/p, code: 404}

# A definition and a namespace take their contents with them, and wait for those.
- {call: MERGE ~/a, code: 200, body: {metadata: {finalizers: [example.com/one]}}}
- {call: POST ~, code: 201, body: {apiVersion: slicekeeper.dev/v1alpha1, kind: TpuSlice, metadata: {name: d}, spec: *spec}}
- {call: GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/tpuslices.slicekeeper.dev, code: 200, fields: &crd [spec.names.kind, spec.scope]}
- {call: DELETE /apis/apiextensions.k8s.io/v1/customresourcedefinitions/tpuslices.slicekeeper.dev, code: 200, fields: *crd}
- {call: GET ~/d, code: 404, eventually: true}
- {call: GET ~/a, code: 200, fields: [metadata.generation, metadata.deletionGracePeriodSeconds]}
- {call: GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/tpuslices.slicekeeper.dev, code: 200, fields: *crd}
- {call: MERGE ~/a, code: 200, body: {metadata: {finalizers: null}}, fields: [metadata.name]}
- {call: GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/tpuslices.slicekeeper.dev, code: 404, eventually: true}
- {call: DELETE /api/v1/namespaces/ml, code: 200, fields: [status.phase]}
- {call: GET /api/v1/namespaces/ml/configmaps/m, code: 404, eventually: true}
- {call: GET /api/v1/namespaces/ml, code: 404, eventually: true}
