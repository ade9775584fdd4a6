# Tracks a reservation that exists already, and shows who holds it. It is never changed or deleted.
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: v6e
spec:
  zone: us-east5-b
  existing:
    name: my-v6e-reservation
