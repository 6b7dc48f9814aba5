// The Collector's own OTLP receiver, at the address given. It prints each profile as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Innermost first.
func framesOf(tables pprofile.ProfilesDictionary, sample pprofile.Sample) (frames []object) {
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	for _, index := range tables.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
		location := tables.LocationTable().At(int(index))
		mapping := tables.MappingTable().At(int(location.MappingIndex()))
		for _, line := range location.Lines().All() {
			function := tables.FunctionTable().At(int(line.FunctionIndex()))
			frame := object{"name": text(function.NameStrindex()), "file": text(function.FilenameStrindex()), "line": line.Line(), "module": text(mapping.FilenameStrindex())}
			for _, at := range append(location.AttributeIndices().AsRaw(), mapping.AttributeIndices().AsRaw()...) {
				attribute := tables.AttributeTable().At(int(at))
				frame[text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
			}
			frames = append(frames, frame)
		}
	}
	return frames
}

func show(_ context.Context, all pprofile.Profiles) error {
	tables := all.Dictionary()
	for _, resource := range all.ResourceProfiles().All() {
		for _, profile := range resource.ScopeProfiles().At(0).Profiles().All() {
			samples := []object{}
			for _, sample := range profile.Samples().All() {
				samples = append(samples, object{"frames": framesOf(tables, sample), "values": sample.Values().AsRaw(), "times": sample.TimestampsUnixNano().AsRaw()})
			}
			fmt.Println(string(must(json.Marshal(object{
				"resource": resource.Resource().Attributes().AsRaw(),
				"type":     tables.StringTable().At(int(profile.SampleType().TypeStrindex())),
				"unit":     tables.StringTable().At(int(profile.SampleType().UnitStrindex())),
				"period":   profile.Period(),
				"from":     uint64(profile.Time()),
				"until":    uint64(profile.Time()) + profile.DurationNano(),
				"samples":  samples,
			}))))
		}
	}
	return nil
}

func main() {
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	must(0, confmap.NewFromStringMap(object{"protocols": object{"http": object{"endpoint": os.Args[1]}}}).Unmarshal(config))
	receiver := must(factory.CreateProfiles(context.Background(), receivertest.NewNopSettings(factory.Type()), config, must(xconsumer.NewProfiles(show))))
	must(0, receiver.Start(context.Background(), componenttest.NewNopHost()))
	fmt.Fprintln(os.Stderr, "ready")
	select {}
}
