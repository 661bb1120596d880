# Look for packages in src/ alone, whatever else lies in the checkout.
build: {base-paths: [src]}
list: {base-paths: [src]}
test: {base-paths: [src]}
