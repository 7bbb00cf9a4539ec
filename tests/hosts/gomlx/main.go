// Builds x * x + 1 with go-xla, and runs it on the plugin that the argument names.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/go-xla/pkg/stablehlo"
	"github.com/gomlx/go-xla/pkg/types/dtypes"
	"github.com/gomlx/go-xla/pkg/types/shapes"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	builder := stablehlo.New("square_plus_one")
	function := builder.Main()
	x := must(function.NamedInput("x", shapes.Make(dtypes.Float32, 4)))
	ones := must(function.ConstantFromFlatAndDimensions([]float32{1, 1, 1, 1}, 4))
	must(0, function.Return(must(stablehlo.Add(must(stablehlo.Multiply(x, x)), ones))))

	client := must(must(pjrt.GetPlugin(os.Args[1])).NewClient(nil))
	executable := must(client.Compile().WithStableHLO(must(builder.Build())).Done())

	values := []float32{1, 2, 3, 4}
	shared, flat, err := client.NewSharedBuffer(dtypes.Float32, []int{4})
	copy(must(flat, err).([]float32), values)
	for _, input := range []*pjrt.Buffer{must(pjrt.ArrayToBuffer(client, values, 4)), shared} {
		result, _, err := pjrt.BufferToArray[float32](must(executable.Execute(input).Done())[0])
		if !slices.Equal(must(result, err), []float32{2, 5, 10, 17}) {
			log.Fatal("wrong result: ", result)
		}
	}
	fmt.Println("go-xla computes x * x + 1")
}
