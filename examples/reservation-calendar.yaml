# Asks for 16 v6e chips for a week. As written it buys nothing: it shows Google's advice and status.chipHours.
# To buy, set dates within the next 120 days and uncomment approvedChipHours. That cannot be taken back.
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: v6e-week
spec:
  zone: us-east5-b
  resourceName: v6e-week
  calendar:
    accelerator: tpu-v6e-16
    startTime: "2030-03-04T00:00:00Z"
    endTime: "2030-03-11T00:00:00Z"
    # approvedChipHours: 2688
