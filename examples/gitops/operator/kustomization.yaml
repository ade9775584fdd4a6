# The operator without Helm: deploy/, with your image, project and installation name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../../deploy
images:
- name: localhost/slicekeeper
  newName: us-docker.pkg.dev/demo-project/tools/slicekeeper
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: slicekeeper, namespace: slicekeeper-system}
    spec:
      template:
        spec:
          containers:
          - name: slicekeeper
            env:
            - {name: PROJECT, value: demo-project}
            - {name: INSTALLATION, value: ml-prod}
- target: {kind: Deployment, name: slicekeeper}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --cluster=us-east5/ml}
