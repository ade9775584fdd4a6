# One run of six hours, in whichever zone of the region Google has room first, with VMs of known names.
# For another run, give the annotation slicekeeper.dev/rebuild-at a new value.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuSlice
metadata:
  name: finetune
spec:
  region: us-east5
  accelerator: v5p-2x2x4
  capacity:
    flexStart:
      maxRunDuration: 6h
  instanceNames: [finetune-0, finetune-1, finetune-2, finetune-3]
