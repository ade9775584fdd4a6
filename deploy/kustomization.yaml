# A base: an overlay sets the image, PROJECT and INSTALLATION. See examples/gitops/operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- crds.yaml
- rbac.yaml
- roles.yaml
- protect.yaml
- operator.yaml
