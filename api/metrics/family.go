package metrics

import (
	"cmp"
	"maps"
	"slices"

	dto "github.com/prometheus/client_model/go"
)

func counter(name, help string, value float64) *dto.MetricFamily {
	return labelled(dto.MetricType_COUNTER, name, help, counts{{}: value})
}

func gauge[N int | int64 | uint64](name, help string, value N) *dto.MetricFamily {
	return labelled(dto.MetricType_GAUGE, name, help, counts{{}: float64(value)})
}

func labelled(kind dto.MetricType, name, help string, values counts, labels ...string) *dto.MetricFamily {
	family := &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
	for _, key := range slices.SortedFunc(maps.Keys(values), func(a, b [2]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) }) {
		metric := &dto.Metric{Gauge: &dto.Gauge{Value: new(values[key])}}
		if kind == dto.MetricType_COUNTER {
			metric = &dto.Metric{Counter: &dto.Counter{Value: new(values[key])}}
		}
		for i, label := range labels {
			metric.Label = append(metric.Label, &dto.LabelPair{Name: &label, Value: &key[i]})
		}
		family.Metric = append(family.Metric, metric)
	}
	return family
}
